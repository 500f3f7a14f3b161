"""What one call from Python costs, on a model of one node."""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnx.parser
import onnxruntime

CALLS = 5000
MODEL = '<ir_version: 8, opset_import: ["": 17]> one (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }'


def python_call_rows(build: Path, rounds: int) -> list[list[str]]:
    sys.path.insert(0, str(build / "python"))
    import graphmill

    content = onnx.parser.parse_model(MODEL).SerializeToString()
    feeds = {"x": np.ones((1, 4), np.float32)}
    model, ours = graphmill.load(content), graphmill.InferenceSession(content)
    theirs = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    calls: dict[str, Callable[[], object]] = {
        "`graphmill.Model.run`": lambda: model.run(feeds),
        "`graphmill.InferenceSession.run`": lambda: ours.run(None, feeds),
        "`onnxruntime.InferenceSession.run`": lambda: theirs.run(None, feeds),
    }
    times: dict[str, list[float]] = {label: [] for label in calls}
    for _ in range(rounds):
        for label, call in calls.items():
            times[label].append(timeit.timeit(call, number=CALLS) / CALLS * 1e6)
    return [[label, f"{min(turns):.1f} / {median(turns):.1f}"] for label, turns in times.items()]
