"""Whole networks, saved by current TensorFlow, match it within 1e-4 of the largest value."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
from tensorflow_models import WRITERS

TOLERANCE = 1e-4


def check(graphmill, name: str, feeds: dict[str, np.ndarray], *flag_sets) -> None:
    folder = str(graphmill.folder / name)
    WRITERS[name](folder)
    model = tf.saved_model.load(folder)
    ((output, wanted),) = model.signatures["serving_default"](**feeds).items()
    wanted = wanted.numpy()
    largest = np.abs(wanted).max()
    assert np.abs(wanted[0] - wanted[1]).max() > 100 * TOLERANCE * largest, "the input hardly matters"
    for flags in flag_sets:
        found = graphmill.run(name, feeds, *flags)[output]
        assert found.shape == wanted.shape
        assert np.abs(found - wanted).max() <= TOLERANCE * largest


@pytest.mark.parametrize("name", ["keras-mobilenetv2", "keras-resnet50", "keras-efficientnetb0"])
def test_image_networks_match(graphmill, name):
    images = np.random.default_rng(1).uniform(0, 255, (2, 224, 224, 3)).astype(np.float32)
    check(graphmill, name, {"image": images}, [])


def test_a_text_classifier_with_padded_sentences_matches(graphmill):
    tokens = np.random.default_rng(1).integers(1, 5000, (3, 40), np.int32)
    tokens[1, 25:] = 0
    check(graphmill, "keras-lstm", {"tokens": tokens}, [], ["--reference"])


def test_a_long_loop_matches(graphmill):
    check(graphmill, "tiny-loop", {"start": np.array([-3, 0, 2, 40], np.float32)}, [], ["--reference"])
