"""Nests of cond and while, with the answers that tests/conformance/record_nests.py got from TensorFlow."""

from pathlib import Path

import numpy as np
import pytest

MODELS = sorted((Path(__file__).parent / "nests").glob("*.pb"))
assert MODELS


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_a_nest_is_structured_and_agrees_with_tensorflow_and_the_interpreter(graphmill, model):
    wanted = dict(np.load(model.with_suffix(".results.npz")))
    flags = ["--inputs", model.with_suffix(".feeds.npz"), *[f"--fetch={name}" for name in wanted]]
    assert graphmill.json("explain", model, *flags)["interpreted_nodes"] == 0
    for mode in ([], ["--reference"]):
        found = graphmill.run(model, {}, *flags, *mode)
        for name, array in wanted.items():
            np.testing.assert_allclose(found[name], array, rtol=2e-5, atol=2e-5, strict=True, err_msg=name)
