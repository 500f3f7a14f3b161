"""One case: the answers are compared, and then Graphmill and the peer take turns."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from answers import TOLERANCE, checked_error
from contenders import Worker
from sweep.case import Array, Case, Format

TURN_MILLISECONDS = 3
MOST_RUNS = 200
# Of the standard deviation. The smallest random case draws a thousand numbers.
MOMENT_TOLERANCE = 0.2
# Each peer's settings, of which the fastest counts.
ENVIRONMENTS: dict[Format, list[str]] = {
    "ONNX": [""],
    "TensorFlow": ["TF_ENABLE_ONEDNN_OPTS=0", "TF_ENABLE_ONEDNN_OPTS=1"],
}


class Failure(Exception):
    """A case that one side cannot run, or whose answers differ."""


@dataclass(frozen=True)
class Timing:
    """The fastest runs, in microseconds."""

    python: float
    cpp: float
    peer: float

    @property
    def speed_up(self) -> float:
        """Python's calls on both sides, since the peers come without a C++ interface."""
        return self.peer / self.python


def compare(case: Case, got: dict[str, Array], expected: dict[str, Array]) -> None:
    for name, right in expected.items():
        found = got[name]
        if found.shape != right.shape or (found.dtype != right.dtype and right.dtype.kind != "U"):
            raise Failure(f"WRONG: {name} is {found.dtype}{found.shape}, not {right.dtype}{right.shape}")
        if case.is_random:
            gaps = abs(found.mean() - right.mean()), abs(found.std() - right.std())
            if not max(gaps) <= MOMENT_TOLERANCE * right.std():
                raise Failure(f"WRONG: {name} has another distribution")
        elif right.dtype.kind in "fc" or case.tolerance:
            wide = np.result_type(right, np.float32)
            try:
                checked_error(
                    "WRONG",
                    {name: found.astype(wide)},
                    {name: right.astype(wide)},
                    case.tolerance or TOLERANCE,
                )
            except SystemExit as error:
                raise Failure(error.code) from None
        elif not np.array_equal(found, right):
            raise Failure(f"WRONG: {name} differs in {np.count_nonzero(found != right)} elements")


def fastest_runs(workers: list[Worker], rounds: int) -> list[float]:
    best = [min(worker.milliseconds([0, 0])) for worker in workers]
    for round_number in range(rounds):
        for index in range(len(workers))[:: -1 if round_number % 2 else 1]:
            # A short run's first repeat only wakes the threads and refills the caches.
            runs = min(1 + round(TURN_MILLISECONDS / best[index]), MOST_RUNS)
            best[index] = min(best[index], *workers[index].milliseconds([0] * runs))
    return [time * 1000 for time in best]


class Arena:
    """The contenders' processes, which start when they are first needed and serve all cases."""

    def __init__(self, build: Path, folder: Path, stack: ExitStack) -> None:
        self.build = build
        self.folder = folder
        self.stack = stack
        self.workers: dict[tuple[str, int, str], Worker] = {}

    @contextmanager
    def start(self, *command: str | Path) -> Iterator[Worker]:
        places = os.pathsep.join([str(Path(__file__).parent.parent), str(self.build / "python")])
        # NumPy's own threads would spin for a while after its import.
        settings = os.environ | {
            "PYTHONPATH": places,
            "OPENBLAS_NUM_THREADS": "1",
            "TF_CPP_MIN_LOG_LEVEL": "3",
        }
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=settings) as process:
            try:
                yield Worker(process, self.folder)
            finally:
                process.kill()

    def ask(self, request: str, contender: str, threads: int, environment: str = "") -> Worker:
        key = contender, threads, environment
        if key not in self.workers:
            command = [
                "env",
                *environment.split(),
                sys.executable,
                "-m",
                "sweep.worker",
                contender,
                str(threads),
            ]
            self.workers[key] = self.stack.enter_context(self.start(*command))
        if error := self.workers[key].ask(request).strip():
            raise Failure(f"{contender}: {error}")
        return self.workers[key]

    def duel(self, name: str, case: Case, thread_counts: list[int], rounds: int) -> list[Timing]:
        model = self.folder / ("model.onnx" if case.format == "ONNX" else "model.pb")
        environments = ENVIRONMENTS[case.format]
        self.ask(f"write {model}\t{name}", case.format, thread_counts[0], environments[0])
        fetches, inputs = model.with_name("fetches").read_text(), model.with_name("inputs.npz")
        flags = [] if case.format == "ONNX" else ["--init", "init"]
        timings, bits = [], None
        for threads in thread_counts:
            peers = [self.ask(f"open {model}", case.format, threads, each) for each in environments]
            ours = self.ask(f"open {model}", "Graphmill", threads)
            outputs = ours.outputs(0)
            if bits is None:
                compare(case, outputs, peers[0].outputs(0))
                bits = [array.tobytes() for array in outputs.values()]
            elif bits != [array.tobytes() for array in outputs.values()]:
                raise Failure(f"WRONG: the bits change on {threads} threads")
            with self.start(
                self.build / "bench_worker", *flags, model, str(threads), fetches, inputs
            ) as native:
                python, cpp, *theirs = fastest_runs([ours, native, *peers], rounds)
            timings.append(Timing(python, cpp, min(theirs)))
        return timings
