"""Mistakes that would otherwise waste a whole training run."""

import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
TRAIN = ["train", "graph.pb", "--init", "init", "--step", "step", "--data", "train.npz"]
ENDLESS = [*TRAIN, "--epochs", "2000000000"]


@pytest.fixture(autouse=True)
def files(graphmill):
    shutil.copytree(ROOT / "examples" / "training", graphmill.folder, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("output", "complaint"),
    [("nowhere/weights.npz", "cannot write"), (".", "it is a folder"), ("train.npz", "is an input")],
)
def test_a_wrong_output_is_refused_before_training(graphmill, output, complaint):
    assert complaint in graphmill.refusal(*ENDLESS, "-o", output)


def test_the_output_may_lie_in_the_new_folder_of_the_checkpoint(graphmill):
    graphmill.text(*TRAIN, "--steps", "1", "--save-checkpoint", "out/model", "-o", "out/weights.npz")
    assert (graphmill.folder / "out/weights.npz").exists()
    assert not list(graphmill.folder.glob("out/.*"))


@pytest.mark.parametrize("mode", [[], ["--reference"]])
@pytest.mark.parametrize("label", [10, -1])
def test_a_label_that_is_no_class_is_refused_though_the_loss_is_not_computed(graphmill, label, mode):
    np.savez(graphmill.folder / "train.npz", image=np.ones((3, 8, 8), np.float32), label=[0, label, 9])
    message = graphmill.refusal(*TRAIN, *mode)
    assert "SparseSoftmaxCrossEntropyWithLogits" in message
    assert "out of range" in message


def test_the_checkpoint_of_another_model_is_refused(graphmill):
    other = ROOT / "tests" / "tensorflow" / "files" / "dense"
    assert "none of the variables" in graphmill.refusal(*TRAIN, "--checkpoint", str(other))
