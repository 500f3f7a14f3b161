"""Small ONNX models for the tests of the command."""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4) / 4 - 1


def make_model(nodes, inputs, outputs, weights=None, element=TensorProto.FLOAT) -> ModelProto:
    """`inputs` maps names to shapes."""
    graph = helper.make_graph(
        nodes,
        "sample",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, element, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    return helper.make_model(graph, opset_imports=opsets)


def identity(dtype=np.float32, source="x", result="y") -> ModelProto:
    """Takes any shape."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    node = helper.make_node("Identity", [source], [result])
    return make_model([node], {source: None}, [result], element=element)


def dense() -> ModelProto:
    """y = softmax(relu(x @ WEIGHTS)), for x of shape [batch, 3]."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], name="multiply"),
        helper.make_node("Relu", ["product"], ["hidden"], name="rectify"),
        helper.make_node("Softmax", ["hidden"], ["y"], name="normalise"),
    ]
    return make_model(nodes, {"x": ["batch", 3]}, ["y"], {"w": WEIGHTS})


def dense_result(x: np.ndarray) -> np.ndarray:
    powers = np.exp(np.maximum(x @ WEIGHTS, 0))
    return powers / powers.sum(axis=1, keepdims=True)


def difference() -> ModelProto:
    """y = left - right, both of shape [rows, 2]."""
    node = helper.make_node("Sub", ["left", "right"], ["y"], name="subtract")
    return make_model([node], {"left": ["rows", 2], "right": ["rows", 2]}, ["y"])


def lookup() -> ModelProto:
    """y = the elements of [10, 20, 30] at the indices x."""
    node = helper.make_node("Gather", ["table", "x"], ["y"], name="look_up")
    return make_model([node], {"x": ["count"]}, ["y"], {"table": np.array([10, 20, 30])}, TensorProto.INT64)


def with_unknown_ops() -> ModelProto:
    """y = Frobnicate(Twiddle(Twiddle(hidden))), where hidden = relu(x)."""
    nodes = [
        helper.make_node("Relu", ["x"], ["hidden"]),
        helper.make_node("Twiddle", ["hidden"], ["once"], domain="com.example"),
        helper.make_node("Twiddle", ["once"], ["twice"], domain="com.example"),
        helper.make_node("Frobnicate", ["twice"], ["y"], domain="com.example"),
    ]
    return make_model(nodes, {"x": [2]}, ["y"])
