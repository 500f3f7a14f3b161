"""ONNX's own backend tests, by ONNX's own runner.

onnx_backend_failures.toml lists those that fail. A listed test that passes is a failure too, so the list can
only shrink, and one that gives a wrong answer must be listed as such.

A test has the newest opset in which its op changed, mostly by gaining a type or an attribute. Where Graphmill
refuses that opset, the test runs in the newest that it reads, if ONNX's checker finds it valid there.
"""

import copy
import fnmatch
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.base
import onnx.backend.test
import pytest

import graphmill
from graphmill import onnx_backend

FAILURES = tomllib.loads(Path(__file__).with_name("onnx_backend_failures.toml").read_text())
# After the newest opset that Graphmill reads, the same node has another answer.
REDEFINED = {"HammingWindow"}


class RefusedError(Exception):
    """Graphmill says that it cannot run the model, or has no way to take its inputs."""


def to_feed(value) -> np.ndarray:
    if value is None:
        raise RefusedError("an optional cannot be fed empty")
    if isinstance(value, list):
        if len({item.shape for item in value}) != 1:
            raise RefusedError("a sequence is fed as the stack of its tensors")
        return np.stack(value)
    value = np.asarray(value)
    if value.dtype.type.__module__ == "numpy":
        return value
    return value.astype(np.int8 if "int" in value.dtype.name else np.float32)


def from_result(array: np.ndarray, declared: onnx.TypeProto):
    if declared.HasField("optional_type"):
        return from_result(array, declared.optional_type.elem_type)
    if declared.HasField("sequence_type"):
        return [from_result(np.asarray(item), declared.sequence_type.elem_type) for item in array]
    wanted = onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type)
    return array if wanted.type.__module__ == "numpy" else array.astype(wanted)


def refusing(function, argument):
    try:
        return function(argument)
    except graphmill.Error as error:
        if error.kind == "internal":
            raise
        raise RefusedError(str(error)) from error


def in_readable_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    if any(node.op_type in REDEFINED for node in model.graph.node):
        return model
    earlier = copy.deepcopy(model)
    for opset in earlier.opset_import:
        opset.version = min(opset.version, onnx_backend.NEWEST_OPSET)
    if earlier.opset_import == model.opset_import:
        return model
    try:
        onnx.checker.check_model(earlier, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return model
    return earlier


class Prepared(onnx.backend.base.BackendRep):
    """Graphmill's backend, with sequences, optionals and narrow types in the forms that Graphmill has."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.outputs = model.graph.output
        self.prepared = refusing(onnx_backend.prepare, model)

    def run(self, inputs, **_):
        results = refusing(self.prepared.run, [to_feed(value) for value in inputs])
        return [from_result(result, value.type) for result, value in zip(results, self.outputs, strict=True)]


class Backend(onnx.backend.base.Backend):
    @classmethod
    def prepare(cls, model, device="CPU", **_):
        return Prepared(in_readable_opset(model))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


def collect() -> dict[str, type]:
    classes = onnx.backend.test.BackendTest(Backend, __name__).test_cases
    # These may download their models.
    del classes["OnnxBackendRealModelTest"]
    by_name = {}
    for tests in classes.values():
        for name in [name for name in vars(tests) if name.startswith("test_")]:
            if name.endswith("_cpu"):
                by_name[name.removesuffix("_cpu")] = getattr(tests, name)
            else:
                delattr(tests, name)
    for kind, error in [("refused", RefusedError), ("differs", AssertionError)]:
        for group in FAILURES[kind]:
            for pattern in group["tests"]:
                names = fnmatch.filter(by_name, pattern)
                assert names, f"ONNX has no such test, or it is listed twice: {pattern}"
                for name in names:
                    pytest.mark.xfail(reason=group["reason"], raises=error, strict=True)(by_name.pop(name))
    return classes


globals().update(collect())
