"""Writes corner cases of single ops with TensorFlow's answers to tests/tensorflow/corners, for ./dev test.

It also writes the inputs that TensorFlow rejects. Run it with the Python of ./dev conformance.
"""

import itertools
from pathlib import Path

import numpy as np
import tensorflow as tf
from rejections import add_rejections
from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow.python.framework import meta_graph
from tensorflow.python.framework.function import Defun

from conftest import Cases, as_bytes

FOLDER = Path(__file__).resolve().parents[1] / "tensorflow" / "corners"
raw = tf.raw_ops


def fake_quantisation_of_ties(cases):
    """In a symmetric range, zero itself is a tie."""
    for bound, bits in ((1, 8), (2, 8), (6, 8), (8, 4), (0.7, 4), (2.3, 16)):
        ties = (np.arange(-8, 8) + 0.5) * 2 * bound / (2**bits - 1)
        x = np.float32([*ties, *range(-9, 10)])
        low, high = np.float32([-bound, bound])
        cases.op("FakeQuantWithMinMaxArgs", inputs=x, min=-bound, max=bound, num_bits=bits)
        cases.op("FakeQuantWithMinMaxVars", inputs=x, min=low, max=high, num_bits=bits)
        cases.op(
            "FakeQuantWithMinMaxVarsPerChannel",
            inputs=x[:, None],
            min=low[None],
            max=high[None],
            num_bits=bits,
        )


def poles_and_infinities(cases):
    x = cases.feed(np.float32([0, 1, 4] * 7))
    for function in (tf.sqrt, tf.math.rsqrt, tf.math.reciprocal):
        cases.add("masked gradient", tf.gradients(tf.where(x > 0, function(x), 0.0), x))
    cases.op("SeluGrad", gradients=cases.floats(4), outputs=np.float32([-1, 0, 1, np.nan]))
    cases.op("Digamma", x=np.float32([0, -0.0, -1, 1]))
    cases.op("LinSpace", start=np.float32(1), stop=np.float32(np.inf), num=1)
    cases.op("ResizeBilinear", images=np.float32([1, -np.inf, 2, 3]).reshape(1, 2, 2, 1), size=[2, 2])


def effects_and_results_of_functions(cases):
    @Defun(tf.float32)
    def three_results(x):
        return x + 1, x * 2, x * 3

    @Defun(tf.float32)
    def first_two(x):
        first, second, _ = three_results(x)
        return first * 100 + second

    @Defun(tf.resource, tf.float32)
    def insert(table, x):
        raw.LookupTableInsertV2(table_handle=table, keys=np.int64([1]), values=x)
        return x

    @Defun(tf.resource, tf.float32)
    def insert_within(table, x):
        insert(table, x * 2)
        return x

    def find(table):
        return raw.LookupTableFindV2(table_handle=table, keys=np.int64([1]), default_value=7.0)

    @tf.function
    def exchange(x):
        table = raw.MutableHashTableV2(
            key_dtype=tf.int64, value_dtype=tf.float32, use_node_name_sharing=True, name="kept"
        )
        before = find(table)
        raw.LookupTableInsertV2(table_handle=table, keys=np.int64([1]), values=x)
        return before + x

    x = cases.feed(np.float32([3]))
    cases.add("a later result", first_two(x))
    for function in (insert, insert_within):
        table = raw.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float32)
        with tf.control_dependencies([function(table, x)]):
            cases.add("an insertion that nothing waits for", find(table))
    cases.add("one table in two calls", exchange(exchange(x)))


def updates_in_the_frames_of_functions(cases):
    def counted(counter, x):
        with tf.control_dependencies([raw.AssignAddVariableOp(resource=counter, value=1.0)]):
            return x * 2

    def checked(x):
        raw.Assert(condition=x > 0, data=[x])
        return x * 3

    @Defun(tf.resource, tf.float32)
    def in_branch(counter, x):
        return tf.cond(x > 0, lambda: counted(counter, x), lambda: x) + tf.cond(
            x > 0, lambda: checked(x), lambda: x
        )

    @Defun(tf.resource, tf.float32)
    def in_loop(counter, x):
        [last] = tf.while_loop(lambda value: abs(value) < 20, lambda value: counted(counter, value), [x])
        raw.AssignAddVariableOp(resource=counter, value=last * 100)
        return last

    tf.compat.v1.disable_control_flow_v2()
    for index, (function, x) in enumerate(itertools.product((in_branch, in_loop), (3, -30))):
        fed = cases.feed(np.float32(x))
        counter = raw.VarHandleOp(dtype=tf.float32, shape=[], shared_name=f"counter{index}")
        with tf.control_dependencies([raw.AssignVariableOp(resource=counter, value=0.0)]):
            y = function(counter, fed)
        with tf.control_dependencies([y]):
            cases.add("result and count", [y, raw.ReadVariableOp(resource=counter, dtype=tf.float32)])
    tf.compat.v1.enable_control_flow_v2()


def bands_of_diagonals(cases):
    versions = [("V2", {}), ("V3", {}), ("V3", {"align": "LEFT_RIGHT"})]
    x = cases.feed(cases.floats(2, 3, 4))
    for (version, align), k in itertools.product(versions, ([-2, 3], [1, 3], [-2, -1])):
        band = cases.op(f"MatrixDiagPart{version}", input=x, k=k, padding_value=9.0, **align)
        cases.op(f"MatrixSetDiag{version}", input=x, diagonal=-band, k=k, **align)
        for rows, columns in ((3, 4), (-1, -1)) if k != [-2, 3] else ((3, 4),):
            sizes = {"num_rows": rows, "num_cols": columns}
            cases.op(f"MatrixDiag{version}", diagonal=band, k=k, padding_value=5.0, **sizes, **align)


def empty_batches(cases):
    cases.declared = "batch"
    masked = tf.boolean_mask(cases.feed(cases.floats(2, 2, 3)), cases.feed([False, False]))
    for x in (cases.feed(cases.floats(0, 2, 3)), masked):
        cases.add("flattened", tf.reshape(x, [tf.shape(x)[0], -1]))
    cases.op("Reshape", tensor=cases.floats(3, 0, 2), shape=[-1, 0])
    cases.op("Reshape", tensor=cases.floats(0, 3), shape=[0, -1])


def searches_and_counts(cases):
    for op in ("ArgMax", "ArgMin"):
        cases.op(op, input=cases.floats(4, 3) > 0, dimension=1)
    cases.op("UniqueV2", x=cases.integers(7, 2, low=0, high=2), axis=[0])
    cases.op("UniqueWithCountsV2", x=np.float32([[np.nan, np.nan, 1, 1], [2, 2, 0, -0.0]]), axis=[-1])
    for indices in (np.int32([[5], [1], [-1]]), np.int64([[1, 2], [1, 3]])):
        cases.op("GatherNd", params=cases.floats(2, 3), indices=indices, bad_indices_policy="IGNORE")
    for weights, is_binary in (
        (cases.floats(0), False),
        (cases.floats(0), True),
        (cases.floats(2, 9), False),
    ):
        values = cases.integers(2, 9, low=0, high=6)
        cases.op("DenseBincount", input=values, size=4, weights=weights, binary_output=is_binary)
    cases.op("UnsortedSegmentSum", data=cases.floats(3), segment_ids=np.int16([1, 0, 1]), num_segments=2)


def rare_attributes_and_types(cases):
    for op in ("Equal", "NotEqual"):
        cases.op(op, x=cases.floats(2), y=cases.floats(3), incompatible_shape_error=False)
    for source, to in itertools.product((np.float32, np.float64), (tf.half, tf.bfloat16, tf.float32)):
        x = np.append(cases.floats(9, dtype=source), source([np.nan, np.inf]))
        narrow = cases.build("Cast", x=x, DstT=to, Truncate=True)
        # The exact bits, which no tolerance blurs.
        cases.add(
            "truncated",
            [tf.bitcast(tf.cast(narrow[:9], tf.float32), tf.int32), tf.cast(narrow[9:], tf.float32)],
        )
    cases.op("EuclideanNorm", input=cases.integers(3, 4), axis=1)
    cases.op("Squeeze", input=cases.floats(1, 2, 1), axis=[0, -3])
    cases.op(
        "MaxPool", input=cases.floats(1, 2, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"
    )
    cases.op("RandomShuffle", value=np.float32(4), seed=1)


def strings(cases):
    texts = np.array([" a b", "", "c,d"])
    for separator in ("", ","):
        cases.op("StringSplitV2", input=texts, sep=separator, maxsplit=0)
    cases.op("Add", x=texts[:, None], y=texts)
    cases.op("AsString", input=np.uint8([7]), fill="+")
    for text in ("", "a", [""]):
        cases.op("ToBool", input=np.array(text))


def nan_among_extremes(cases):
    nan, inf = np.nan, np.inf
    lines = [
        [nan, 1, 2],
        [1, nan, 2],
        [2, 1, nan],
        [nan] * 3,
        [nan, -inf, -inf],
        [nan, inf, inf],
        [-inf, nan, 0],
    ]
    windows = [[nan, 1, 2, 3], [1, nan, 3, 2], [3, 1, 2, nan], [nan] * 4, [-inf] * 4]
    pool = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
    for dtype in (np.float16, np.float32, np.float64):
        for op, axis in itertools.product(("ArgMax", "ArgMin"), (0, 1)):
            cases.op(op, input=dtype(lines), dimension=axis)
        cases.op("MaxPool", input=dtype(windows).reshape(-1, 2, 2, 1).repeat(19, 3), **pool)
    # Without oneDNN, a NaN that comes first in a window with numbers takes the gradient.
    x = cases.feed(np.float32(windows[1:]).reshape(-1, 2, 2, 1))
    cases.add("pooling's gradient", tf.gradients(raw.MaxPool(input=x, **pool), x))
    rectified = tf.pad(
        tf.nn.relu(cases.feed(np.float32([nan, nan, nan, 2]).reshape(1, 2, 2, 1))),
        [[0, 0], [1, 1], [1, 1], [0, 0]],
    )
    cases.add("padded pooling", raw.MaxPool(input=rectified, **pool))
    old, new = np.float32([nan, 1, 2]), np.float32([1, nan, 1])
    for extreme in ("Min", "Max"):
        cases.op(f"TensorScatter{extreme}", tensor=old, indices=[[0], [1], [2]], updates=new)
        variable = raw.VarHandleOp(dtype=tf.float32, shape=[3], shared_name=extreme)
        with tf.control_dependencies([raw.AssignVariableOp(resource=variable, value=old)]):
            done = cases.build(f"ResourceScatter{extreme}", resource=variable, indices=[0, 1, 2], updates=new)
        with tf.control_dependencies([done]):
            cases.add("scattered", raw.ReadVariableOp(resource=variable, dtype=tf.float32))
    x = np.float32([-5, 5, nan])
    for low, high in ((nan, 1), (0, nan), ([nan, 0, 0], [1, nan, 1])):
        cases.op("ClipByValue", t=x, clip_value_min=np.float32(low), clip_value_max=np.float32(high))


def batch_norm_of_nothing(cases):
    cases.declared = "batch"
    x, scale, offset = (cases.feed(cases.floats(*shape)) for shape in ((0, 2, 2, 3), (3,), (3,)))
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, scale, offset)
    cases.add("statistics and gradients", [mean, variance, tf.gradients(y, [x, scale, offset])])


def table_initialised_twice(cases):
    table = raw.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    keys = cases.feed(np.int64([1, 2]))
    done = tf.no_op()
    for key in (1, 2):
        with tf.control_dependencies([done]):
            done = raw.InitializeTableV2(table_handle=table, keys=np.int64([key]), values=np.int64([7]))
    with tf.control_dependencies([done]):
        cases.add("found", raw.LookupTableFindV2(table_handle=table, keys=keys, default_value=np.int64(-1)))


def save(graph, cases, stem: Path) -> None:
    # As in a SavedModel, attributes that have their default are left out.
    saved = meta_graph_pb2.MetaGraphDef(graph_def=graph.as_graph_def())
    meta_graph.strip_graph_default_valued_attrs(saved)
    stem.with_suffix(".pb").write_bytes(saved.graph_def.SerializeToString(deterministic=True))
    np.savez(stem.with_suffix(".feeds.npz"), **cases.feeds)


def record_rejections() -> None:
    with tf.Graph().as_default() as graph:
        cases = Cases(None)
        add_rejections(cases)
    save(graph, cases, FOLDER.parent / "files" / "rejections")


def record(build) -> None:
    stem = FOLDER / build.__name__
    with tf.Graph().as_default() as graph:
        cases = Cases(None)
        build(cases)
        results = {name: np.asarray(value) for name, value in cases.run_tensorflow(cases.outputs).items()}
    save(graph, cases, stem)
    np.savez(
        stem.with_suffix(".results.npz"),
        **{name: as_bytes(value) if value.dtype == object else value for name, value in results.items()},
    )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for group in (
        fake_quantisation_of_ties,
        poles_and_infinities,
        effects_and_results_of_functions,
        updates_in_the_frames_of_functions,
        bands_of_diagonals,
        empty_batches,
        searches_and_counts,
        rare_attributes_and_types,
        strings,
        nan_among_extremes,
        batch_norm_of_nothing,
        table_initialised_twice,
    ):
        record(group)
    record_rejections()
