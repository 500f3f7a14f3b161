"""Writes the model of an ONNX case."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from onnx import ValueInfoProto, helper, numpy_helper

from sweep.case import Array, Case, Operand

IR_VERSION = 11
EXTENSIONS = {"ai.onnx.ml": 3, "com.microsoft": 1}


def constant_of(value: Any) -> Array:
    """Python's floats are float32."""
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def write_onnx_model(case: Case, path: Path) -> tuple[dict[str, Array], list[str]]:
    """Returns the feeds and the fetches."""
    random = np.random.default_rng(0)
    feeds: dict[str, Array] = {}
    constants: dict[str, Array] = {}
    for name, operand in case.operands.items():
        if isinstance(operand, Operand):
            (feeds if operand.role == "fed" else constants)[name] = operand.make(random)
        elif operand is not None:
            constants[name] = constant_of(operand)
    inputs = ["" if operand is None else name for name, operand in case.operands.items()]
    outputs = [f"y{index}" for index in range(case.outputs or 1)]
    domain, _, op = case.op.rpartition(".")
    attributes = {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in case.attributes.items()
    }
    if case.text:
        nodes = list(onnx.parser.parse_graph(f"graph () => () {{ {case.text} }}").node)
    else:
        nodes = [helper.make_node(op, inputs, outputs, domain=domain, **attributes)]
    graph = helper.make_graph(
        nodes,
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        [ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid(*entry) for entry in ({"": case.opset} | EXTENSIONS).items()]
    path.write_bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
    )
    return feeds, outputs
