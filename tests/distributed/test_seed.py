"""Ranks under `--data-parallel` take their shares of one shuffled order."""

import numpy as np
import steps

TRAIN = ["train", "step.gmir", "--init", "init", "--step", "step"]


def prepare(graphmill, batch: int) -> None:
    text = steps.embedding(steps.from_iterator("words", "y", batch=batch))
    assert "%seed, %seed, %yes)" in text
    unseeded = text.replace("%seed, %seed, %yes)", "%seed, %seed, %yes, %yes)")
    (graphmill.folder / "step.gmir").write_text(unseeded)


def test_ranks_agree_on_a_fresh_seed(graphmill):
    prepare(graphmill, 4)
    done = graphmill.on_ranks(2, *TRAIN, "--data-parallel", "--save-checkpoint", "model", "-o", "found.npz")
    assert done.returncode == 0, done.stderr
    with np.load(graphmill.folder / "model.progress") as progress:
        seed = str(progress["seed"])
    prepare(graphmill, 8)
    graphmill.text(*TRAIN, "--seed", seed, "-o", "wanted.npz")
    with np.load(graphmill.folder / "found.npz") as found, np.load(graphmill.folder / "wanted.npz") as wanted:
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], rtol=0, atol=1e-4)
