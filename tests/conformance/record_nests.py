"""Writes a few random nests with TensorFlow's answers to tests/tensorflow/nests, for ./dev test.

Run it with the Python of ./dev conformance.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from random_nests import Nest

from conftest import Cases

FOLDER = Path(__file__).resolve().parents[1] / "tensorflow" / "nests"
# Seeds that give small graphs. Even ones have gradients, and 1 has a reference variable.
FRAME_SEEDS = (1, 2, 3, 22)
FUNCTIONAL_SEEDS = (2, 7)


def record(seed: int, functional: bool) -> None:
    name = f"{'functional' if functional else 'frames'}{seed}"
    with tf.Graph().as_default() as graph:
        cases = Cases(None)
        cases.add(name, Nest(seed, functional, cases.feed).outputs(depth=3))
        (FOLDER / f"{name}.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
        np.savez(FOLDER / f"{name}.feeds.npz", **cases.feeds)
        np.savez(FOLDER / f"{name}.results.npz", **cases.run_tensorflow(cases.outputs))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for seed in FRAME_SEEDS:
        record(seed, functional=False)
    for seed in FUNCTIONAL_SEEDS:
        record(seed, functional=True)
