"""Command lines for the graph that make_files.py describes."""

import contextlib
import sys
import time
import types
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

# TensorBoard's switch for doing without TensorFlow. It would take the folder tests/tensorflow for that.
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")

FILES = Path(__file__).parent / "files"
MODEL = FILES / "model.pb"
START = ["train", MODEL, "--init", "init"]
FROM_ITERATOR = [*START, "--init", "MakeIterator", "--step", "step"]
FROM_FILE = [*START, "--step", "step", "--data", "rows.npz", "--batch", "4"]
FROM_GROUPS = ["train", FILES / "groups.gmir", "--step", "step"]
SUM = ["train", FILES / "sum.gmir", "--init", "init", "--step", "step", "--data", "terms.npz", "--batch", "1"]
SAVING = ["--save-checkpoint", "out/model"]
AT_REST = ["checkpoint", "model.data-00000-of-00001", "model.index", "model.progress"]
ITERATOR_STEPS = 30


def save_rows(graphmill, count: int = 10) -> np.ndarray:
    """Returns `y`."""
    x = np.arange(3 * count, dtype=np.float32).reshape(count, 3) / (3 * count)
    y = x.sum(1, keepdims=True)
    np.savez(graphmill.folder / "rows.npz", x=x, y=y)
    return y


def save_terms(graphmill, terms: list[float], rows: list[int] | None = None) -> None:
    np.savez(graphmill.folder / "terms.npz", x=np.float32(terms), row=rows or [0] * len(terms))


def events(graphmill) -> EventAccumulator:
    return EventAccumulator(
        str(graphmill.folder / "logs"), size_guidance={"scalars": 0, "histograms": 0}
    ).Reload()


def trained(graphmill, *words) -> dict[str, list]:
    """All variables after the command."""
    graphmill.text(*words, "-o", "variables.npz")
    with np.load(graphmill.folder / "variables.npz") as variables:
        return {name: value.tolist() for name, value in variables.items()}


def saved_files(graphmill) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted((graphmill.folder / "out").iterdir())}


def saved_value(graphmill, name: str, model=MODEL):
    return graphmill.run(model, {}, "--checkpoint", "out/model", "--fetch", name)[name].item()


@contextlib.contextmanager
def training(graphmill, *words, **options):
    """Gives a process that has begun to count `ticks` without end, and to log into logs/."""
    with graphmill.start(*START, "--step", "tick", "--logdir", "logs", *words, **options) as process:
        try:
            wait_for_log(graphmill, process, 1000)
            yield process
        finally:
            process.kill()


def wait_for_log(graphmill, process, size: int) -> int:
    while (found := sum(file.stat().st_size for file in graphmill.folder.glob("logs/*"))) < size:
        assert process.poll() is None
        time.sleep(0.01)
    return found
