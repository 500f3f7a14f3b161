"""Builds small ONNX models for the importer's tests."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def declare(name: str, shape: list | None, dtype: type = np.float32) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def node(op: str, inputs: str, outputs: str, **attributes) -> onnx.NodeProto:
    """Names are separated by spaces, and `_` leaves one out."""
    names = [["" if name == "_" else name for name in text.split()] for text in (inputs, outputs)]
    return helper.make_node(op, *names, **attributes)


def model(nodes: list, inputs: list, outputs: str = "y", weights=(), opset: int = 17) -> onnx.ModelProto:
    """Weights are TensorProtos, or arrays by name. The outputs' types are left undeclared."""
    if isinstance(weights, dict):
        weights = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", inputs, results, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def subgraph(nodes: list, inputs: str, outputs: str) -> onnx.GraphProto:
    """With no types declared."""
    ports = [[onnx.ValueInfoProto(name=name) for name in text.split()] for text in (inputs, outputs)]
    return helper.make_graph(nodes, "inner", *ports)


def single_op(op: str, opset: int, inputs: list, outputs: str = "y", **attributes) -> tuple:
    """A model of one node, and its feeds. The first input is fed, and the others are weights or None."""
    weights = {f"w{index}": np.asarray(array) for index, array in enumerate(inputs[1:]) if array is not None}
    names = ["x", *("_" if array is None else f"w{index}" for index, array in enumerate(inputs[1:]))]
    only = node(op, " ".join(names), outputs, name="only", **attributes)
    x = np.asarray(inputs[0])
    return model([only], [declare("x", list(x.shape), x.dtype)], outputs, weights, opset), {"x": x}
