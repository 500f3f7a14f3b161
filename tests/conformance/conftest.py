"""Fixtures that compare Graphmill with TensorFlow. Starting either is slow, so one graph holds many cases.

def test_sums(cases):
    cases.op("Sum", input=cases.floats(2, 3), axis=[1])
    cases.add("doubled", cases.feed(cases.floats(4)) * 2)
    cases.check()
"""

import os

import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf  # noqa: E402

MODES = ([], ["--reference"])
TOLERANCES = {np.dtype(np.float16): 2e-3, np.dtype(np.float64): 1e-9}


def as_bytes(array: np.ndarray) -> np.ndarray:
    items = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
    return np.array(items, dtype="S").reshape(array.shape)


def compare(found: np.ndarray, wanted: np.ndarray, tolerance: float | None) -> None:
    assert found.shape == wanted.shape, f"the shape is {found.shape}, not {wanted.shape}"
    if wanted.dtype.kind in "OSU":
        found, wanted = as_bytes(found), as_bytes(wanted)
    else:
        assert found.dtype == wanted.dtype, f"the type is {found.dtype}, not {wanted.dtype}"
    if wanted.dtype.kind in "fc":
        if tolerance is None:
            tolerance = TOLERANCES.get(wanted.dtype, 2e-5)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(found, wanted)


class Cases:
    """Cases in the default TensorFlow graph. Their inputs are fed, so that nothing is folded away."""

    def __init__(self, graphmill) -> None:
        self.graphmill = graphmill
        self.graph = tf.compat.v1.get_default_graph()
        self.random = np.random.default_rng(0)
        # What placeholders declare: "static" shapes, a symbolic "batch", only the "rank", or "nothing".
        self.declared = "static"
        self.feeds = {}
        self.outputs = {}

    def floats(self, *shape, low=-2.0, high=2.0, dtype=np.float32) -> np.ndarray:
        return np.asarray(self.random.uniform(low, high, shape), dtype)

    def integers(self, *shape, low=-9, high=10, dtype=np.int32) -> np.ndarray:
        return np.asarray(self.random.integers(low, high, shape), dtype)

    def feed(self, array) -> tf.Tensor:
        """A placeholder that gets this value."""
        array = np.asarray(array)
        is_text = array.dtype.kind in "OSU"
        shape = {
            "static": array.shape,
            "batch": [None, *array.shape[1:]][: array.ndim],
            "rank": [None] * array.ndim,
            "nothing": None,
        }[self.declared]
        placeholder = tf.compat.v1.placeholder(tf.string if is_text else array.dtype, shape)
        self.feeds[placeholder.name] = as_bytes(array) if is_text else array
        return placeholder

    def add(self, label: str, outputs, tolerance: float | None = None) -> None:
        """A case of one tensor or a nest of them. The tolerance is both relative and absolute."""
        for index, tensor in enumerate(tf.nest.flatten(outputs)):
            self.outputs[tensor.name] = (f"{label}, output {index}", tolerance)

    def build(self, op: str, **arguments):
        """Calls tf.raw_ops.OP. NumPy values, alone or in a list, are fed; Python values are constants."""

        def fed(value):
            if isinstance(value, list):
                return [fed(item) for item in value]
            return self.feed(value) if isinstance(value, np.ndarray | np.generic) else value

        return getattr(tf.raw_ops, op)(**{name: fed(value) for name, value in arguments.items()})

    def op(self, op: str, tolerance: float | None = None, **arguments):
        """Builds the op and adds it as a case."""
        outputs = self.build(op, **arguments)
        words = [
            f"{name}={value.dtype}{list(value.shape)}"
            if hasattr(value, "shape") and np.ndim(value)
            else f"{name}={value}"
            for name, value in arguments.items()
            if not tf.is_tensor(value)
        ]
        self.add(f"{op}({', '.join(words)}) [{self.declared}]", outputs, tolerance)
        return outputs

    def arguments(self, fetches) -> list[str]:
        """Saves the graph and the feeds. Returns the model and the flags that fetch these tensors."""
        (self.graphmill.folder / "cases.pb").write_bytes(self.graph.as_graph_def().SerializeToString())
        np.savez(self.graphmill.folder / "feeds.npz", **self.feeds)
        flags = ["--inputs", "feeds.npz"] if self.feeds else []
        return ["cases.pb", *flags, *[word for name in fetches for word in ("--fetch", name)]]

    def run_tensorflow(self, fetches) -> dict[str, np.ndarray]:
        options = tf.compat.v1.ConfigProto()
        options.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self.graph, config=options) as session:
            return session.run({name: name for name in fetches}, self.feeds)

    def check(self, *flags) -> None:
        """Compares the type, shape and values of every case, with and without --reference."""
        assert self.outputs, "there are no cases"
        wanted = self.run_tensorflow(self.outputs)
        model, *arguments = self.arguments(self.outputs)
        failures = []
        for mode in MODES:
            found = self.graphmill.run(model, {}, *arguments, *flags, *mode)
            for name, (label, tolerance) in self.outputs.items():
                try:
                    compare(found[name], np.asarray(wanted[name]), tolerance)
                except AssertionError as failure:
                    failures.append(f"{label} at {name} {' '.join(mode)}: {failure}")
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)

    def error(self, output: tf.Tensor) -> str:
        """Graphmill's message for a tensor that it must refuse to compute, with and without --reference."""
        arguments = self.arguments([output.name])
        return [self.graphmill.error("run", *arguments, *mode) for mode in MODES][0]


@pytest.fixture
def cases(graphmill):
    with tf.Graph().as_default():
        yield Cases(graphmill)


@pytest.fixture(params=["static", "batch", "nothing"])
def shaped_cases(cases, request) -> Cases:
    """Runs a test three times, with less and less declared about the shapes of its feeds."""
    cases.declared = request.param
    return cases
