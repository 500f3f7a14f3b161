"""Races Graphmill against ONNX Runtime and TensorFlow and prints the results as Markdown tables."""

import argparse
import json
import os
import platform
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from contenders import OnnxRuntime, Worker, start_worker
from models import MODELS, fetch, token_inputs
from python_call import python_call_rows
from start_up import HEADS, STARTS, THREADS, start_up_rows
from transformer_models import Arrays, gpt2_inputs

THREAD_COUNTS = (1, 2)
TOLERANCE = 1e-4
TURN_MILLISECONDS = 200
PAUSE_SECONDS = 0.02
TRIAL_STEPS = 100
CHANGING_LENGTHS = range(8, 129, 5)
OTHER_SHAPES = ((1, 1), (2, 7), (3, 50), (8, 33), (1, 512))
# "The quick brown fox"
PROMPT = [464, 2068, 7586, 21831]
NEW_TOKENS = 32
START_UP_MODELS = ("resnet18", "resnet50", "mobilenetv2", "minilm", "bert-base")

Row = list[str]
Contender = Worker | OnnxRuntime


def checked_error(label: str, got: Arrays, expected: Arrays, tolerance: float = TOLERANCE) -> float:
    """The worst difference in any output, as a fraction of that output's largest value."""
    worst = 0.0
    for name, right in expected.items():
        if name not in got or got[name].shape != right.shape or got[name].dtype != right.dtype:
            raise SystemExit(f"{label}: Graphmill gave no {name} of {right.dtype}{list(right.shape)}")
        error = float(np.abs(got[name] - right).max() / np.abs(right).max())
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


def wait_until_quiet() -> None:
    """Lets spinning threads fall asleep. Graphmill's do so within one pause; ONNX Runtime's run in this
    process, and spin for a time that depends on the processor."""
    while True:
        start = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - start < PAUSE_SECONDS / 10:
            return


def start_peer(
    model: Path, tensorflow_python: Path, threads: int, feeds: list[Arrays], job: str
) -> AbstractContextManager[Contender]:
    if not model.is_dir():
        return nullcontext(OnnxRuntime(model, threads, feeds))
    script = Path(__file__).with_name("tensorflow_worker.py")
    if job == "infer":
        return start_worker([tensorflow_python, script, job], model, threads, feeds)

    def start(setting: str) -> AbstractContextManager[Worker]:
        return start_worker(["env", setting, tensorflow_python, script, job], model, threads, feeds)

    def milliseconds(setting: str) -> float:
        with start(setting) as worker:
            return median(worker.milliseconds([0] * TRIAL_STEPS))

    return start(min(("TF_ENABLE_ONEDNN_OPTS=0", "TF_ENABLE_ONEDNN_OPTS=1"), key=milliseconds))


def training_error(name: str, model: Path, threads: int, build: Path) -> float:
    """Compares the variables after a few steps with TensorFlow's."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as results:
        flags = ["--signature", "check", "--threads", str(threads), "-o", results.name]
        command: list[str | Path] = [
            build / "graphmill",
            "run",
            model,
            "--inputs",
            model / "check_inputs.npz",
        ]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        return checked_error(name, dict(np.load(results.name)), dict(np.load(model / "check_results.npz")))


def race(name: str, model: Path, threads: int, job: str, options: argparse.Namespace) -> Row:
    feeds = [inputs() for inputs in (MODELS[name].inputs, *MODELS[name].other_inputs)]
    with (
        start_peer(model, options.tensorflow_python, threads, feeds, job) as peer,
        start_worker([options.build / "bench_worker"], model, threads, feeds) as graphmill,
    ):
        tolerance = quantised_tolerance(model, feeds[0]) if MODELS[name].quantised_from else TOLERANCE
        error = max(
            checked_error(name, graphmill.outputs(feed), peer.outputs(feed), tolerance)
            for feed in range(len(feeds))
        )
        if MODELS[name].trains:
            error = max(error, training_error(name, model, threads, options.build))
        runs = max(2, round(TURN_MILLISECONDS / peer.milliseconds([0])[0]))
        ours: list[float] = []
        theirs: list[float] = []
        turns: list[tuple[Contender, list[float]]] = [(graphmill, ours), (peer, theirs)]
        for _ in range(options.rounds):
            for contender, times in turns:
                wait_until_quiet()
                # The first run wakes the threads and refills the caches.
                times += contender.milliseconds([0] * (1 + runs))[1:]
            turns.reverse()
    return [
        name,
        str(threads),
        f"{min(ours):#.4g} / {median(ours):#.4g}",
        f"{min(theirs):#.4g} / {median(theirs):#.4g}",
        f"{min(theirs) / min(ours):.2f} / {median(theirs) / median(ours):.2f}",
        f"{error:.1e}",
    ]


def memory(name: str, model: Path, build: Path) -> Row:
    with tempfile.NamedTemporaryFile(suffix=".npz") as inputs:
        np.savez(inputs.name, allow_pickle=False, **MODELS[name].inputs())
        report = subprocess.check_output(
            [build / "graphmill", "explain", model, "--json", "--inputs", inputs.name]
        )
    sizes = json.loads(report)["memory"]
    arena, live = sizes["arena_bytes"], sizes["peak_live_bytes"]
    return [name, f"{arena:,}", f"{live:,}", f"{arena / live:.3f}" if live else ""]


def changing_length(model: Path, build: Path, threads: int, rounds: int) -> Row:
    """Runs one compiled model over the same lengths twice: each after another length, and after itself."""
    shapes = [*((1, length) for length in CHANGING_LENGTHS), *OTHER_SHAPES]
    feeds = [token_inputs(*shape) for shape in shapes]
    peer = OnnxRuntime(model, threads, feeds)
    with start_worker([build / "bench_worker"], model, threads, feeds) as graphmill:
        error = max(
            checked_error(f"batch {batch}, length {length}", graphmill.outputs(feed), peer.outputs(feed))
            for feed, (batch, length) in enumerate(shapes)
        )
        wait_until_quiet()
        order = list(range(len(CHANGING_LENGTHS)))
        random.Random(0).shuffle(order)
        changing, fixed = [], []
        for _ in range(rounds):
            changing.append(graphmill.milliseconds([order[-1], *order])[1:])
            fixed.append(graphmill.milliseconds([feed for feed in order for _ in range(2)])[1::2])
    # Each length's statistic over the rounds, then the mean over the lengths.
    fixed_min, changing_min = (np.min(times, axis=0).mean() for times in (fixed, changing))
    fixed_median, changing_median = (np.median(times, axis=0).mean() for times in (fixed, changing))
    return [
        str(threads),
        f"{fixed_min:.2f} / {fixed_median:.2f}",
        f"{changing_min:.2f} / {changing_median:.2f}",
        f"{changing_min / fixed_min - 1:+.1%} / {changing_median / fixed_median - 1:+.1%}",
        f"{error:.1e}",
    ]


def generate(decoder: Contender) -> tuple[list[int], float]:
    """The greedy tokens, from an empty cache on, and the mean milliseconds of a step after the prompt."""
    inputs = gpt2_inputs(1, len(PROMPT), 0) | {"input_ids": np.array([PROMPT])}
    chosen: list[int] = []
    times: list[float] = []
    while len(chosen) < NEW_TOKENS:
        decoder.replace(0, inputs)
        times += decoder.milliseconds([0])
        outputs = decoder.outputs(0)
        chosen.append(int(outputs.pop("logits")[0, -1].argmax()))
        inputs = {name.replace("present", "past"): cache for name, cache in outputs.items()}
        inputs["input_ids"] = np.array([chosen[-1:]])
        inputs["attention_mask"] = np.ones((1, len(PROMPT) + len(chosen)), np.int64)
    return chosen, float(np.mean(times[1:]))


def decoding(name: str, model: Path, build: Path, threads: int) -> Row:
    feeds = [MODELS[name].inputs()]
    expected, theirs = generate(OnnxRuntime(model, threads, feeds))
    with start_worker([build / "bench_worker"], model, threads, feeds) as graphmill:
        chosen, ours = generate(graphmill)
    if chosen != expected:
        raise SystemExit(f"{name}: Graphmill chose the tokens {chosen}, not {expected}")
    return [name, str(threads), f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"]


def hardware() -> str:
    description = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.+)$", description, re.MULTILINE)
    features = sorted({"avx2", "avx512f", "asimd"}.intersection(description.split()))
    cores = len(os.sched_getaffinity(0))
    return ", ".join([name[1] if name else platform.machine(), f"{cores} cores", *features])


def print_table(caption: str, heads: Row, rows: Iterator[Row]) -> None:
    print(f"\n{caption}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def print_race(
    peer: str, details: str, files: dict[str, Path], job: str, options: argparse.Namespace
) -> None:
    print_table(
        f"Against {peer} {details}:",
        ["Model", "Threads", "Graphmill, ms", f"{peer}, ms", "Speed-up", "Error"],
        (
            race(name, file, threads, job, options)
            for name, file in files.items()
            for threads in THREAD_COUNTS
        ),
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tensorflow-python", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"there is no model {', '.join(unknown)}; choose from {', '.join(MODELS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    build, rounds = options.build, options.rounds
    files = {name: fetch(name, options.cache, options.tensorflow_python) for name in options.models}
    print(f"{hardware()}; fp32 unless named int8; interleaved rounds: {rounds}.")
    print("Batch 1, with images of 224x224 or 128 tokens, or the first sizes in transformer_models.py.")
    print("Pairs are minimum / median.")
    print("The error is against the peer, relative to the largest value.")
    if names := [name for name, file in files.items() if not file.is_dir()]:
        print_race(
            "ONNX Runtime", onnxruntime.__version__, {name: files[name] for name in names}, "infer", options
        )
    for job, settings in (
        ("infer", "with oneDNN and without XLA, frozen where that is faster"),
        ("train-function", "an Adam step at batch 32 as a tf.function, with oneDNN where that is faster"),
        ("train-session", "the same through a session's private callable, its lowest overhead"),
    ):
        trains = job != "infer"
        if names := [name for name, file in files.items() if file.is_dir() and MODELS[name].trains == trains]:
            query = "from importlib.metadata import version; print(version('tensorflow-cpu'))"
            version = subprocess.check_output([options.tensorflow_python, "-c", query], text=True).strip()
            print_race(
                "TensorFlow", f"{version}, {settings}", {name: files[name] for name in names}, job, options
            )
    print_table(
        "Memory for intermediate values:",
        ["Model", "Arena, bytes", "Peak live, bytes", "Ratio"],
        (memory(name, file, build) for name, file in files.items()),
    )
    if names := [name for name in files if name.startswith("gpt2")]:
        print_table(
            f"{NEW_TOKENS} greedy tokens, the same as ONNX Runtime's, with a cache that grows on each call:",
            ["Model", "Threads", "Graphmill, ms a token", "ONNX Runtime, ms a token", "Speed-up"],
            (decoding(name, files[name], build, threads) for name in names for threads in THREAD_COUNTS),
        )
    print_table("A one-node model from Python:", ["Call", "µs"], iter(python_call_rows(build, rounds)))
    if names := [name for name in files if name in START_UP_MODELS]:
        print_table(
            f"Start-up and memory on {THREADS} threads, median of {STARTS} fresh processes:",
            HEADS,
            (row for name in names for row in start_up_rows(name, files[name], MODELS[name].inputs(), build)),
        )
    if "minilm" in files:
        shapes = ", ".join(f"{batch}x{length}" for batch, length in OTHER_SHAPES)
        print_table(
            f"One compiled MiniLM, mean over {len(CHANGING_LENGTHS)} lengths from {CHANGING_LENGTHS[0]} to "
            f"{CHANGING_LENGTHS[-1]}. The error also covers inputs of {shapes}:",
            ["Threads", "Fixed length, ms", "New length each call, ms", "Extra cost", "Error"],
            (changing_length(files["minilm"], build, threads, rounds) for threads in THREAD_COUNTS),
        )


if __name__ == "__main__":
    main()
