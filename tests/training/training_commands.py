"""Command lines for the graph that make_files.py describes."""

import sys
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
ITERATOR_STEPS = 30


def save_rows(graphmill, count: int = 10) -> np.ndarray:
    """Returns `y`."""
    x = np.arange(3 * count, dtype=np.float32).reshape(count, 3) / (3 * count)
    y = x.sum(1, keepdims=True)
    np.savez(graphmill.folder / "rows.npz", x=x, y=y)
    return y


def events(graphmill) -> EventAccumulator:
    return EventAccumulator(
        str(graphmill.folder / "logs"), size_guidance={"scalars": 0, "histograms": 0}
    ).Reload()


def trained(graphmill, *words) -> dict[str, list]:
    """All variables after the command."""
    graphmill.text(*words, "-o", "variables.npz")
    with np.load(graphmill.folder / "variables.npz") as variables:
        return {name: value.tolist() for name, value in variables.items()}
