"""Graphmill and its peers behind one interface: a loaded model, and numbered sets of inputs for it."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime

from transformer_models import Arrays


class Worker:
    """Talks to worker.cpp or tensorflow_worker.py."""

    def __init__(self, worker: "subprocess.Popen[str]", folder: Path) -> None:
        self.worker = worker
        self.folder = folder

    def ask(self, request: str) -> str:
        assert self.worker.stdin and self.worker.stdout
        print(request, file=self.worker.stdin, flush=True)
        reply: str = self.worker.stdout.readline()
        if not reply:
            raise SystemExit(f"{self.worker.args!r} stopped with status {self.worker.wait()}")
        return reply

    def replace(self, feed: int, inputs: Arrays) -> None:
        path = self.folder / "inputs.npz"
        np.savez(path, allow_pickle=False, **inputs)
        self.ask(f"load {feed} {path}")

    def outputs(self, feed: int) -> Arrays:
        path = self.folder / "outputs.npz"
        self.ask(f"save {feed} {path}")
        with np.load(path) as archive:
            return dict(archive)

    def milliseconds(self, feeds: list[int]) -> list[float]:
        return [float(word) for word in self.ask(f"time {' '.join(map(str, feeds))}").split()]


@contextmanager
def start_worker(
    program: list[str | Path], model: Path, threads: int, feeds: list[Arrays]
) -> Iterator[Worker]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.npz") for index in range(len(feeds))]
        for file, feed in zip(files, feeds, strict=True):
            np.savez(file, allow_pickle=False, **feed)
        command: list[str | Path] = [*program, model, str(threads), *files]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
            yield Worker(worker, Path(folder))


class OnnxRuntime:
    """With every graph optimisation on by default, and threads that spin between steps."""

    def __init__(self, model: Path, threads: int, feeds: list[Arrays], optimises: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimises else levels.ORT_DISABLE_ALL
        options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "1")
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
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
