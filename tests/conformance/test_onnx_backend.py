"""ONNX's own backend tests, by ONNX's own runner.

onnx_backend_failures.toml lists those that fail. A listed test that passes is a failure too, so the list can
only shrink, and one that gives a wrong answer must be listed as such.
"""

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
        return Prepared(model)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"


def collect() -> dict[str, type]:
    marks = {
        f"{name}_cpu": pytest.mark.xfail(reason=group["reason"], raises=error, strict=True)
        for kind, error in [("refused", RefusedError), ("differs", AssertionError)]
        for group in FAILURES[kind]
        for name in group["tests"]
    }
    classes = onnx.backend.test.BackendTest(Backend, __name__).test_cases
    # These may download their models.
    del classes["OnnxBackendRealModelTest"]
    for tests in classes.values():
        for name in [name for name in vars(tests) if name.startswith("test_")]:
            if not name.endswith("_cpu"):
                delattr(tests, name)
            elif name in marks:
                marks.pop(name)(getattr(tests, name))
    assert not marks, f"ONNX has no such tests: {sorted(marks)}"
    return classes


globals().update(collect())
