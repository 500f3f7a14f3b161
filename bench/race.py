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

from answers import TOLERANCE, WrongAnswer, checked_error, cut_apart, quantised_tolerance
from contenders import Worker, WorkerStopped, start_worker
from model import Model
from onnx_runtime import OnnxRuntime
from transformer_models import Arrays

TURN_MILLISECONDS = 150
TRIAL_TURNS = 2
FEW_RUNS = 4
FOLDER = Path(__file__).parent

Command = list[str | Path]
Peers = dict[str, list[Command]]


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
    # Of the peers that gave the right answer.
    peers: dict[str, Result]
    # Why each of the others dropped out.
    dropped: dict[str, str]
    error: float
    share_of_peak: str
    output_bytes: list[bytes]

    def speed_up(self, peer: str) -> tuple[float, float]:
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


class Contest:
    """Starts contenders on one model and feed. All must give the outputs of the first."""

    def __init__(self, name: str, model: Model, path: Path, threads: int, stack: ExitStack) -> None:
        self.name, self.model, self.path, self.threads, self.stack = name, model, path, threads, stack
        self.feed = model.inputs()
        self.tolerance = quantised_tolerance(path, self.feed) if model.is_quantised else TOLERANCE
        self.expected: dict[Path, Arrays] = {}
        # Of the whole model, from the contender that entered last.
        self.outputs: Arrays = {}
        if model.cuts:
            self.parts = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
            self.parts_feed = cut_apart(path, self.feed, model.cuts, self.parts)

    def error_of(self, label: str, found: Arrays, path: Path, tolerance: float) -> float:
        return checked_error(
            f"{self.name} on {label}", found, self.expected.setdefault(path, found), tolerance
        )

    def enter(self, label: str, command: Command) -> tuple[Worker, float]:
        """The contender, and its error."""
        worker = self.stack.enter_context(
            start_worker(command, self.path, self.threads, [self.feed], self.model.fetches)
        )
        self.outputs = worker.outputs(0)
        if not self.model.cuts:
            return worker, self.error_of(label, self.outputs, self.path, self.tolerance)
        # Of the whole model, only the shapes can be compared.
        self.error_of(label, self.outputs, self.path, np.inf)
        with start_worker(command, self.parts, self.threads, [self.parts_feed]) as in_parts:
            return worker, self.error_of(label, in_parts.outputs(0), self.parts, self.tolerance)


def race(
    name: str, model: Model, path: Path, threads: int, peers: Peers, options: argparse.Namespace
) -> Race:
    """Everyone's outputs must agree with those of the first peer. A later peer that fails drops out."""
    error = 0.0
    if model.trains:
        error = training_error(name, path, threads, options.build)
    if model.other_inputs:
        error = error_at_other_shapes(name, model, path, threads, options.build)
    with ExitStack() as stack:
        contest = Contest(name, model, path, threads, stack)
        settings: dict[str, list[Worker]] = {}
        dropped = {}
        for peer, commands in peers.items():
            try:
                settings[peer] = [contest.enter(peer, command)[0] for command in commands]
            except (WorkerStopped, WrongAnswer) as failure:
                if not settings:
                    raise
                dropped[peer] = "fails" if isinstance(failure, WorkerStopped) else failure.fault
        ours, our_error = contest.enter("Graphmill", our_command(model, options))
        result, *theirs = take_turns([ours, *map(fastest, settings.values())], options.rounds)
        # A peer gets the least of any of its settings.
        for contender, workers in zip((result, *theirs), ([ours], *settings.values()), strict=True):
            contender.peak_bytes = min(worker.peak_bytes() for worker in workers)
    share = (
        "" if options.races_only else share_of_peak(model, path, options.build, threads, min(result.times))
    )
    output_bytes = [array.tobytes() for array in contest.outputs.values()]
    results = dict(zip(settings, theirs, strict=True))
    return Race(name, threads, result, results, dropped, max(error, our_error), share, output_bytes)
