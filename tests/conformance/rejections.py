"""Inputs that TensorFlow rejects, and that Graphmill's more general ops could make an answer of."""

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
PAIR, ONE = np.float32([1, 2]), np.float32([3])


def unwritten_element(cases):
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32)
    flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=cases.feed(PAIR), flow_in=flow)
    return raw.TensorArrayReadV3(handle=handle, index=1, flow_in=flow, dtype=tf.float32)


def added_to_variable(cases):
    term = cases.feed(ONE)
    variable = raw.VarHandleOp(dtype=tf.float32, shape=[2], shared_name=f"sums_{cases.declared}")
    with tf.control_dependencies([raw.AssignVariableOp(resource=variable, value=PAIR)]):
        added = raw.AssignAddVariableOp(resource=variable, value=term)
    with tf.control_dependencies([added]):
        return raw.ReadVariableOp(resource=variable, dtype=tf.float32)


def table_without_keys(cases):
    table = raw.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    nothing = cases.feed(np.int64([]))
    with tf.control_dependencies([raw.LookupTableImportV2(table_handle=table, keys=nothing, values=nothing)]):
        return raw.LookupTableFindV2(table_handle=table, keys=np.int64([1]), default_value=np.int64(-1))


def op(name, **arguments):
    return lambda cases: cases.build(name, **arguments)


def sparse(indices):
    return op(
        "SparseToDense",
        sparse_indices=np.int32(indices),
        output_shape=[2, 3],
        sparse_values=PAIR,
        default_value=0.0,
    )


REJECTIONS = {
    "range_of_integers": op("Range", start=np.int32(5), limit=np.int32(1), delta=1),
    "range_of_floats": op("Range", start=np.float32(5), limit=np.float32(4.5), delta=1.0),
    "range_to_a_size": lambda cases: tf.range(3, tf.shape(cases.feed(PAIR))[0]),
    "reflection": op("MirrorPad", input=PAIR, paddings=[[2, 0]], mode="REFLECT"),
    "select_choices": op("Select", condition=np.array([True, False]), x=PAIR, y=ONE),
    "select_condition": op("Select", condition=np.array([True]), x=PAIR, y=PAIR),
    "select_rows": op("Select", condition=np.array([True]), x=PAIR[:, None], y=PAIR[:, None]),
    "add_n": op("AddN", inputs=[PAIR, ONE]),
    "clip": op("ClipByValue", t=PAIR, clip_value_min=ONE, clip_value_max=ONE),
    "bias": op("BiasAdd", value=PAIR[None], bias=ONE),
    "assign_add": added_to_variable,
    "sparse_out_of_order": sparse([[1, 0], [0, 2]]),
    "sparse_repeated": sparse([[1, 1], [1, 1]]),
    "bincount": op("Bincount", arr=np.int32([0, 1, 1]), size=2, weights=PAIR),
    "repeated_axis": op("Sum", input=PAIR[None], axis=np.int32([1, -1])),
    "rfft": op("RFFT", input=PAIR, fft_length=[4]),
    "irfft": op("IRFFT", input=np.complex64([1, 2]), fft_length=[4]),
    "pool_padding": op(
        "MaxPool",
        input=np.ones((1, 2, 2, 1), np.float32),
        ksize=[1, 2, 2, 1],
        strides=[1] * 4,
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 2, 0, 0, 0, 0, 0],
    ),
    "unwritten_element": unwritten_element,
    "table_without_keys": table_without_keys,
}


def add_rejections(cases) -> None:
    """Adds NAME/rank and NAME/nothing for each, and checks that TensorFlow computes none of them."""
    names = []
    for cases.declared in ("rank", "nothing"):
        for name, build in REJECTIONS.items():
            names.append(tf.identity(build(cases), f"{name}/{cases.declared}").name)
    for name in names:
        try:
            cases.run_tensorflow([name])
        except tf.errors.InvalidArgumentError:
            continue
        raise AssertionError(f"TensorFlow computes {name}")
