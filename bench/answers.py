"""Compares outputs, which comes before any timing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnx_runtime import OnnxRuntime
from rounding_noise import NOISE_FILE, nudged, variations
from transformer_models import Arrays

TOLERANCE = 1e-4


class WrongAnswer(SystemExit):
    def __init__(self, label: str, fault: str) -> None:
        super().__init__(f"{label}: {fault}")
        self.fault = fault


def checked_error(label: str, got: Arrays, expected: Arrays, tolerance: float = TOLERANCE) -> float:
    """The worst difference in any output, as a fraction of that output's largest value."""
    worst = 0.0
    for name, right in expected.items():
        if name not in got or got[name].shape != right.shape or got[name].dtype != right.dtype:
            raise WrongAnswer(label, f"there is no {name} of {right.dtype}{list(right.shape)}")
        error = float(np.abs(got[name] - right).max(initial=0) / (np.abs(right).max(initial=0) or 1))
        # Written so that NaN fails too.
        if not error <= tolerance:
            raise WrongAnswer(label, f"{name} differs by {error:.1e} of its largest value")
        worst = max(worst, error)
    return worst


def cut_apart(model: Path, inputs: Arrays, cuts: Sequence[str], path: Path) -> Arrays:
    """Writes the model with each cut as one more output, whose readers take a new input in its place. Gives
    the inputs, with ONNX Runtime's values for the new ones. So every node is checked, but no error crosses
    a cut."""
    import onnx

    parts = onnx.load(model)
    for cut in cuts:
        parts.graph.output.add(name=cut)
    path.write_bytes(parts.SerializeToString())
    values = OnnxRuntime(path, 1, [inputs]).outputs(0)
    fed = {cut: f"{cut}_fed" for cut in cuts}
    for node in parts.graph.node:
        node.input[:] = [fed.get(name, name) for name in node.input]
    for cut, name in fed.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(values[cut].dtype)
        parts.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, values[cut].shape))
    path.write_bytes(parts.SerializeToString())
    return inputs | {name: values[cut] for cut, name in fed.items()}


def quantised_tolerance(model: Path, inputs: Arrays) -> float:
    """A last bit can move a value to the next level, and later layers magnify that. So the measure is how far
    the peer's own outputs move: ONNX Runtime's without its optimisations and with nudged inputs, or
    TensorFlow's with nudged weights. Graphmill's outputs are one more draw of that noise, hence twice."""
    if model.is_dir():
        return max(TOLERANCE, 2 * float((model / NOISE_FILE).read_text()))
    feeds = variations(inputs)
    nearby = [{name: nudged(array) for name, array in feed.items()} for feed in feeds]
    optimised, plain = OnnxRuntime(model, 1, feeds), OnnxRuntime(model, 1, nearby, optimises=False)
    spreads = [
        checked_error(model.stem, plain.outputs(feed), optimised.outputs(feed), np.inf)
        for feed in range(len(feeds))
    ]
    return max(TOLERANCE, 2 * max(spreads))
