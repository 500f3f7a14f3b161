"""ONNX Runtime with its best settings."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnxruntime

from transformer_models import Arrays


def start_session(model: str, threads: int, optimises: bool = True, fixed_to: Arrays | None = None) -> Any:
    """With threads that spin between steps. Named sizes can be fixed to those of some inputs."""
    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimises else levels.ORT_DISABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    if fixed_to:
        sizes = defaultdict(set)
        for port in start_session(model, 1, optimises=False).get_inputs():
            for name, size in zip(port.shape, fixed_to[port.name].shape, strict=False):
                sizes[name].add(size)
        for name, found in sizes.items():
            # Some exporters give unrelated sizes one name, such as "?".
            if isinstance(name, str) and len(found) == 1:
                options.add_free_dimension_override_by_name(name, *found)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxRuntime:
    """In this process, with the methods of a Worker."""

    def __init__(self, model: Path, threads: int, feeds: list[Arrays], optimises: bool = True) -> None:
        self.session = start_session(str(model), threads, optimises)
        self.names = [output.name for output in self.session.get_outputs()]
        self.feeds = list(feeds)

    def replace(self, feed: int, inputs: Arrays) -> None:
        self.feeds[feed] = inputs

    def outputs(self, feed: int) -> Arrays:
        return dict(zip(self.names, self.session.run(self.names, self.feeds[feed]), strict=True))

    def milliseconds(self, feeds: list[int]) -> list[float]:
        times = []
        for feed in feeds:
            start = time.perf_counter()
            self.session.run(self.names, self.feeds[feed])
            times.append((time.perf_counter() - start) * 1000)
        return times
