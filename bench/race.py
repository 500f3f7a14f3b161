"""One model at one thread count: the contenders' answers are compared, and then they take turns."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

from answers import TOLERANCE, checked_error, quantised_tolerance
from contenders import Worker, start_worker
from model import Model
from onnx_runtime import OnnxRuntime

TURN_MILLISECONDS = 150
TRIAL_TURNS = 2
FEW_RUNS = 4
FOLDER = Path(__file__).parent

Command = list[str | Path]


@dataclass
class Result:
    times: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    def summary(self) -> str:
        return f"{min(self.times):#.4g} / {median(self.times):#.4g}"


@dataclass
class Race:
    name: str
    threads: int
    ours: Result
    peers: list[Result]
    error: float
    share_of_peak: str
    output_bytes: list[bytes]

    def speed_up(self, peer: int) -> tuple[float, float]:
        """By the minimum, and by the median."""
        ours, theirs = self.ours.times, self.peers[peer].times
        return min(theirs) / min(ours), median(theirs) / median(ours)


def onnx_peer(*jobs: str) -> list[Command]:
    """A peer is a list of ways to start it, of which the fastest races."""
    return [[sys.executable, FOLDER / "onnx_worker.py", job] for job in jobs]


def tensorflow_peer(python: Path, job: str) -> list[Command]:
    script = FOLDER / "tensorflow_worker.py"
    return [["env", f"TF_ENABLE_ONEDNN_OPTS={uses}", python, script, job] for uses in (0, 1)]


def our_command(model: Model, options: argparse.Namespace) -> Command:
    if model.is_brief:
        script, package = FOLDER / "graphmill_worker.py", options.build / "python"
        return [sys.executable, script, package, " ".join(options.disable), "graphmill"]
    flags = [word for part in options.disable for word in ("--disable", part)]
    return [options.build / "bench_worker", *flags]


def take_turns(workers: list[Worker], rounds: int) -> list[Result]:
    fitting = [max(1, round(TURN_MILLISECONDS / min(worker.milliseconds([0, 0])))) for worker in workers]
    # Where runs are few, more of them would give the faster contender a better chance at a low minimum.
    least = min(max(fitting), FEW_RUNS)
    turns = [(worker, max(runs, least), Result()) for worker, runs in zip(workers, fitting, strict=True)]
    # The first run wakes the threads and refills the caches, which a long run does not notice.
    warm_up = 1 if least > 1 else 0
    for round_number in range(rounds):
        for worker, runs, result in turns[:: -1 if round_number % 2 else 1]:
            result.times += worker.milliseconds([0] * (warm_up + runs))[warm_up:]
    return [result for _, _, result in turns]


def fastest(workers: list[Worker]) -> Worker:
    if len(workers) == 1:
        return workers[0]
    best = [min(result.times) for result in take_turns(workers, TRIAL_TURNS)]
    return workers[best.index(min(best))]


@cache
def machine_peak(build: Path, threads: int) -> tuple[float, float]:
    """Floating-point operations, and bytes read from memory, in a second."""
    flops, bytes_read = subprocess.check_output([build / "bench_peak", str(threads)]).split()
    return float(flops), float(bytes_read)


@cache
def work_of(model: Model, path: Path, build: Path) -> tuple[float, float]:
    """The operations of a run, and the bytes that its steps read and write."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as inputs:
        np.savez(inputs.name, allow_pickle=False, **model.inputs())
        flags = ["--inputs", inputs.name, "--runs", "1", "--profile", "--json"]
        report = json.loads(subprocess.check_output([build / "graphmill", "bench", path, *flags]))
    families = report["profile"]["families"]
    return sum(family["flops"] for family in families), sum(family["bytes"] for family in families)


def share_of_peak(model: Model, path: Path, build: Path, threads: int, milliseconds: float) -> str:
    if not model.fills_machine:
        return ""
    arithmetic, memory = np.divide(work_of(model, path, build), machine_peak(build, threads))
    return f"{max(arithmetic, memory) * 1000 / milliseconds:.0%}{' of memory' if memory > arithmetic else ''}"


def training_error(name: str, path: Path, threads: int, build: Path) -> float:
    """Compares the variables after a few steps with TensorFlow's."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as results:
        command: Command = [build / "graphmill", "run", path, "--inputs", path / "check_inputs.npz"]
        flags = ["--signature", "check", "--threads", str(threads), "-o", results.name]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        return checked_error(name, dict(np.load(results.name)), dict(np.load(path / "check_results.npz")))


def error_at_other_shapes(name: str, model: Model, path: Path, threads: int, build: Path) -> float:
    feeds = [inputs() for inputs in model.other_inputs]
    peer = OnnxRuntime(path, threads, feeds)
    with start_worker([build / "bench_worker"], path, threads, feeds) as ours:
        return max(checked_error(name, ours.outputs(feed), peer.outputs(feed)) for feed in range(len(feeds)))


def race(
    name: str, model: Model, path: Path, threads: int, peers: list[list[Command]], options: argparse.Namespace
) -> Race:
    """Everyone's outputs must agree with those of the first peer."""
    feed = model.inputs()
    tolerance = quantised_tolerance(path, feed) if model.is_quantised else TOLERANCE
    error = 0.0
    if model.trains:
        error = training_error(name, path, threads, options.build)
    if model.other_inputs:
        error = error_at_other_shapes(name, model, path, threads, options.build)
    with ExitStack() as stack:

        def start(command: Command) -> Worker:
            return stack.enter_context(start_worker(command, path, threads, [feed], model.fetches))

        ours = start(our_command(model, options))
        settings = [[start(command) for command in commands] for commands in peers]
        expected, *others = [worker.outputs(0) for workers in settings for worker in workers]
        for outputs in others:
            checked_error(f"{name}, among the peers", outputs, expected, tolerance)
        found = ours.outputs(0)
        error = max(error, checked_error(name, found, expected, tolerance))
        result, *theirs = take_turns([ours, *map(fastest, settings)], options.rounds)
        # A peer gets the least of any of its settings.
        for contender, workers in zip((result, *theirs), ([ours], *settings), strict=True):
            contender.peak_bytes = min(worker.peak_bytes() for worker in workers)
    share = (
        "" if options.races_only else share_of_peak(model, path, options.build, threads, min(result.times))
    )
    return Race(name, threads, result, theirs, error, share, [array.tobytes() for array in found.values()])
