"""Files that release 0.1 wrote give that release's results. make_release_0_1.py says what they hold."""

import shutil
from pathlib import Path

import numpy as np
import pytest

FILES = Path(__file__).with_name("release_0_1")


def assert_recorded(results: dict[str, np.ndarray], name: str) -> None:
    with np.load(FILES / name) as recorded:
        assert list(results) == list(recorded)
        for output, expected in recorded.items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(results[output], expected, 1e-6, 1e-6, err_msg=output, strict=True)
            else:
                np.testing.assert_array_equal(results[output], expected, err_msg=output, strict=True)


def run_ops(graphmill, model, *flags) -> dict[str, np.ndarray]:
    return graphmill.run(model, {}, "--inputs", FILES / "feeds.npz", *flags)


@pytest.mark.parametrize("flags", [[], ["--reference"]])
@pytest.mark.parametrize("model", ["ops.gmir", "ops.gmill"])
def test_ops_give_the_same_values_at_the_root_and_in_subgraphs(graphmill, model, flags):
    assert_recorded(run_ops(graphmill, FILES / model, *flags), "ops.npz")


@pytest.mark.parametrize(
    ("verb", "model", "copy"),
    [(["compile"], "ops.gmir", "new.gmill"), (["opt", "--passes", ""], "ops.gmill", "new.gmir")],
)
def test_a_file_can_be_written_again(graphmill, verb, model, copy):
    graphmill.text(*verb, FILES / model, "-o", copy)
    assert_recorded(run_ops(graphmill, copy), "ops.npz")


@pytest.mark.parametrize(("model", "flags"), [("training.gmir", ["--init", "start"]), ("training.gmill", [])])
def test_training_resumes_from_a_checkpoint_at_its_place_in_the_data(graphmill, model, flags):
    for file in FILES.glob("step_4.*"):
        shutil.copy(file, graphmill.folder)
    resume = ["--step", "step", "--save-checkpoint", "step_4", "--resume", "-o", "variables.npz"]
    assert graphmill.json("train", FILES / model, *flags, *resume, "--steps", "8")["steps"] == 4
    with np.load(graphmill.folder / "variables.npz") as variables:
        assert_recorded(dict(variables), "training.npz")
