"""Segment reductions, scatters, partitions, and the sparse and ragged ops."""

import numpy as np
import tensorflow as tf


def test_segment_reductions(shaped_cases):
    cases = shaped_cases
    ids = np.int32([1, 1, 1, 3, 4])
    for data in (cases.floats(5, 3), cases.integers(5), cases.floats(5, 2, dtype=np.float64)):
        for name in ("Sum", "Prod", "Min", "Max", "Mean"):
            cases.op(f"Segment{name}", data=data, segment_ids=ids)
        for name in ("Sum", "Prod", "Min", "Max"):
            unsorted = np.int64([3, -1, 0, 3, 1])
            cases.op(f"UnsortedSegment{name}", data=data, segment_ids=unsorted, num_segments=np.int32(5))
    for data in (cases.floats(2, 2, 3, dtype=np.float16), cases.integers(2, 2, low=0, dtype=np.uint8)):
        cases.op("UnsortedSegmentMin", data=data, segment_ids=np.int32([[0, 2], [2, 0]]), num_segments=3)
    cases.op("SegmentSum", data=cases.floats(0, 3), segment_ids=np.int32([]))
    for name in ("Sum", "Mean", "SqrtN"):
        picked = {"data": cases.floats(4, 3), "indices": np.int32([3, 0, 0, 2, 1]), "segment_ids": ids}
        cases.op(f"SparseSegment{name}", **picked)
        cases.op(f"SparseSegment{name}WithNumSegments", num_segments=7, **picked)
    cases.check()


def test_scatters_partitions_and_counts(shaped_cases):
    cases = shaped_cases
    for indices, shape in (([[1], [3], [1]], (3, 2)), ([[[0, 1]], [[3, 0]]], (2, 1))):
        for make in (cases.floats, cases.integers):
            arguments = {"indices": np.int32(indices), "updates": make(*shape)}
            cases.op("ScatterNd", shape=np.int32([4, 2]), **arguments)
            for name in ("Update", "Add", "Sub", "Min", "Max"):
                cases.op(f"TensorScatter{name}", tensor=make(4, 2), **arguments)
    cases.op("ScatterNd", indices=[[9], [1]], updates=cases.floats(2), shape=[3], bad_indices_policy="IGNORE")
    cases.op("DynamicPartition", data=cases.floats(4, 2), partitions=np.int32([2, 0, 2, 2]), num_partitions=3)
    cases.op("DynamicPartition", data=np.array([["a", "b"]]), partitions=np.int32([[1, 0]]), num_partitions=2)
    pieces = [cases.floats(2), cases.floats(2, 2, 2)]
    cases.op("DynamicStitch", indices=[np.int32(2), np.int32([[3, 0], [1, 2]])], data=pieces)
    cases.op("DynamicStitch", indices=[[0, 1, 2], [1]], data=[tf.shape(cases.feed(pieces[1])), [1]])
    values = np.int32([1, 4, 1, 9])
    for weights in (np.float32([]), cases.floats(4)):
        cases.op("Bincount", arr=values, size=np.int32(5), weights=weights)
    cases.op(
        "DenseBincount",
        input=tf.reshape(cases.feed(values), [4]),
        size=5,
        weights=np.int64([]),
        binary_output=True,
    )
    cases.check()


def test_sets(shaped_cases):
    first, second = np.int32([[[3, -1, 2, 3], [5, 5, 5, 5]]]), np.int32([[[2, 9], [5, 5]]])
    for operation in ("a-b", "b-a", "intersection", "union"):
        for one, other in ((first, second), (first.astype(str), second.astype(str))):
            shaped_cases.op("DenseToDenseSetOperation", set1=one, set2=other, set_operation=operation)
    shaped_cases.check()


def test_sparse_and_ragged_tensors(shaped_cases):
    cases = shaped_cases
    indices, shape, values = np.int64([[0, 1], [2, 0], [2, 2]]), np.int64([4, 3]), cases.floats(3)
    shuffled = indices[[2, 0, 1]]
    for entries, default in ((values, np.float32(-1)), (np.array(["a", "b", "c"]), "none")):
        dense = {"output_shape": shape, "sparse_values": entries, "default_value": default}
        cases.op("SparseToDense", sparse_indices=indices, **dense)
        cases.op("SparseReorder", input_indices=shuffled, input_values=entries, input_shape=shape)
        for given in (indices, shuffled):
            cases.op(
                "SparseFillEmptyRows", indices=given, values=entries, dense_shape=shape, default_value=default
            )
        cases.op("SparseSlice", indices=indices, values=entries, shape=shape, start=[1, 1], size=[9, 2])
    for places in (np.int32([1, 3]), np.int32(2)):
        cases.op("SparseToDense", sparse_indices=places, output_shape=[5], sparse_values=7, default_value=0)
    nothing = {"indices": indices[:0], "values": values[:0]}
    cases.op("SparseFillEmptyRows", dense_shape=shape, default_value=1.0, **nothing)
    cases.op("SparseReshape", input_indices=indices, input_shape=shape, new_shape=np.int64([2, -1, 2]))
    matrix = {"a_indices": indices, "a_values": values, "a_shape": shape}
    cases.op("SparseTensorDenseAdd", b=cases.floats(4, 3), **matrix)
    cases.op("SparseTensorDenseMatMul", b=cases.floats(3, 5), **matrix)
    cases.op("SparseTensorDenseMatMul", b=cases.floats(5, 4), adjoint_a=True, adjoint_b=True, **matrix)
    partitions = {
        ("ROW_SPLITS",): [np.int64([0, 3, 3, 4])],
        ("FIRST_DIM_SIZE", "VALUE_ROWIDS"): [np.int64(4), np.int64([0, 0, 0, 2])],
    }
    for types, tensors in partitions.items():
        for wanted in (-1, [-1, 2, 2], [5, -1, -1]):
            cases.op(
                "RaggedTensorToTensor",
                shape=wanted,
                values=cases.floats(4, 2),
                default_value=9.0,
                row_partition_tensors=tensors,
                row_partition_types=list(types),
            )
    cases.check()


def test_negative_indices_do_not_count_from_the_end(cases):
    dense = cases.floats(4, 2)
    matrix = {"a_values": cases.floats(1), "a_shape": np.int64([2, 4]), "b": dense}
    for output in (
        cases.build("SparseSegmentSum", data=dense, indices=np.int32([-1, 0]), segment_ids=[0, 1]),
        cases.build("SparseTensorDenseMatMul", a_indices=np.int64([[0, -1]]), **matrix),
        cases.build("SparseTensorDenseMatMul", a_indices=np.int64([[-1, 0]]), **matrix),
        cases.build("Bincount", arr=np.int32([1, -1]), size=3, weights=np.float32([])),
    ):
        message = cases.error(output)
        assert f"node '{output.op.name}'" in message
        assert "must not be negative" in message
