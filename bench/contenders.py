"""A contender in a process of its own: a loaded model, and numbered sets of inputs for it."""

import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from transformer_models import Arrays


class WorkerStopped(SystemExit):
    pass


class Worker:
    """Talks to worker.cpp or serving.py. Between requests the process is stopped, so it cannot spin."""

    def __init__(self, worker: "subprocess.Popen[str]", folder: Path) -> None:
        self.worker = worker
        self.folder = folder

    def ask(self, request: str) -> str:
        assert self.worker.stdin and self.worker.stdout
        self.worker.send_signal(signal.SIGCONT)
        print(request, file=self.worker.stdin, flush=True)
        reply: str = self.worker.stdout.readline()
        if not reply:
            raise WorkerStopped(f"{self.worker.args!r} stopped with status {self.worker.wait()}")
        self.worker.send_signal(signal.SIGSTOP)
        return reply

    def peak_bytes(self) -> int:
        return int(self.ask("peak"))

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
    program: list[str | Path], model: Path, threads: int, feeds: list[Arrays], fetches: Sequence[str] = ()
) -> Iterator[Worker]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.npz") for index in range(len(feeds))]
        for file, feed in zip(files, feeds, strict=True):
            np.savez(file, allow_pickle=False, **feed)
        command: list[str | Path] = [*program, model, str(threads), " ".join(fetches), *files]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
            try:
                yield Worker(worker, Path(folder))
            finally:
                worker.kill()
