"""Compares outputs, which comes before any timing."""

from pathlib import Path

import numpy as np

from onnx_runtime import OnnxRuntime
from transformer_models import Arrays

TOLERANCE = 1e-4


def checked_error(label: str, got: Arrays, expected: Arrays, tolerance: float = TOLERANCE) -> float:
    """The worst difference in any output, as a fraction of that output's largest value."""
    worst = 0.0
    for name, right in expected.items():
        if name not in got or got[name].shape != right.shape or got[name].dtype != right.dtype:
            raise SystemExit(f"{label}: there is no {name} of {right.dtype}{list(right.shape)}")
        error = float(np.abs(got[name] - right).max(initial=0) / (np.abs(right).max(initial=0) or 1))
        # Written so that NaN fails too.
        if not error <= tolerance:
            raise SystemExit(f"{label}: {name} differs by {error:.1e} of its largest value")
        worst = max(worst, error)
    return worst


def quantised_tolerance(model: Path, inputs: Arrays) -> float:
    """A last bit can move a value to the next level, and later layers magnify that. So the measure is how far
    ONNX Runtime's unoptimised outputs lie from its optimised ones. Some inputs happen to meet no such flip,
    so it takes the worst of several. Graphmill's outputs are one more draw of that noise, hence twice."""
    feeds = [{name: np.roll(array, shift, -1) for name, array in inputs.items()} for shift in range(8)]
    optimised, plain = OnnxRuntime(model, 1, feeds), OnnxRuntime(model, 1, feeds, optimises=False)
    spreads = [
        checked_error(model.stem, plain.outputs(feed), optimised.outputs(feed), np.inf)
        for feed in range(len(feeds))
    ]
    return max(TOLERANCE, 2 * max(spreads))
