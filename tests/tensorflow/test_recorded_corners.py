"""Corner cases, with the answers that tests/conformance/record_corners.py got from TensorFlow."""

from pathlib import Path

import numpy as np
import pytest

MODELS = sorted((Path(__file__).parent / "corners").glob("*.pb"))
assert MODELS


@pytest.mark.parametrize("mode", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_corner_cases_agree_with_tensorflow(graphmill, model, mode):
    wanted = dict(np.load(model.with_suffix(".results.npz")))
    flags = ["--inputs", model.with_suffix(".feeds.npz"), *[f"--fetch={name}" for name in wanted]]
    found = graphmill.run(model, {}, *flags, *mode)
    for name, array in wanted.items():
        if array.dtype.kind == "S":
            assert found[name].tolist() == array.tolist(), name
        elif array.dtype.kind == "f":
            np.testing.assert_allclose(found[name], array, rtol=1e-6, atol=1e-6, strict=True, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, strict=True, err_msg=name)
