"""A weight that has several keys. make_keras_files.py describes the SavedModels."""

import shutil

import numpy as np
import pytest
from training_commands import FILES, SAVING

LAYERS = ["model/first/_kernel", "model/first/bias", "model/second/_kernel", "model/second/bias"]
TARGET = ["model/target/_kernel", "model/target/bias"]
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def stored(graphmill, types: dict[str, str], prefix: str = "out/model") -> list:
    """The values under these keys."""
    lines = ["gmir 1"]
    for index, (key, type_) in enumerate(types.items()):
        lines += [f'%v{index} = ReadVariable() {{name="{key}", type={type_}}}']
        lines += [f'Output(%v{index}) {{name="v{index}"}}']
    (graphmill.folder / "read.gmir").write_text("\n".join(lines) + "\n")
    return list(graphmill.run("read.gmir", {}, "--checkpoint", prefix).values())


def weights(graphmill, paths: list[str], prefix: str = "out/model") -> list[float]:
    """Kernels and biases take turns."""
    types = {path + VALUE: ["float32[1, 1]", "float32[1]"][index % 2] for index, path in enumerate(paths)}
    return [value.item() for value in stored(graphmill, types, prefix)]


def values_in(path: str) -> list[str]:
    return [f"{path}/{index}" for index in (3, 2, 1, 0)]


@pytest.mark.parametrize(
    ("model", "path"), [("values_last", "a"), ("keras_last", "z/0/0/0"), ("namesakes", "a")]
)
def test_every_key_of_a_weight_gets_the_trained_value(graphmill, model, path):
    for steps in (1, 2):
        done = graphmill.call(
            "train", FILES / model, "--step", "step", *SAVING, "--resume", "--steps", str(steps)
        )
        assert (done.returncode, done.stderr) == (0, "")
        wanted = [10 + steps, 2 * steps, 20 + 3 * steps, 4 * steps]
        assert weights(graphmill, [*LAYERS, *values_in(path), *TARGET]) == [*wanted, *wanted, 10, 0]


def test_the_saved_variables_hold_no_untrained_twins(graphmill):
    graphmill.text("train", FILES / "values_last", "--step", "step", "--steps", "1", "-o", "all.npz")
    with np.load(graphmill.folder / "all.npz") as variables:
        assert sorted(value.item() for value in variables.values()) == [0, 2, 4, 10, 11, 23]


def test_a_saved_model_trains_in_place(graphmill):
    shutil.copytree(FILES / "values_last", graphmill.folder / "saved")
    prefix = "saved/variables/variables"
    for _ in range(2):
        graphmill.text("train", "saved", "--step", "step", "--steps", "1", "--save-checkpoint", prefix)
    assert weights(graphmill, LAYERS + values_in("a"), prefix) == [12, 4, 26, 8] * 2


def test_a_key_that_may_be_either_of_two_weights_is_refused_before_training(graphmill):
    error = graphmill.error("train", FILES / "scattered", "--step", "step", *SAVING, "--steps", "1")
    assert "model/first/bias" in error
    assert "distinct names" in error
    assert not (graphmill.folder / "out").exists()


def test_a_variable_that_was_read_under_its_own_name_resumes_from_its_trained_value(graphmill):
    def texts(name: str, value: str) -> str:
        tensor = f'dtype: DT_STRING tensor_shape {{ dim {{ size: 1 }} }} string_val: "{value}"'
        return (
            f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}'
        )

    (graphmill.folder / "renamed.pbtxt").write_text(
        texts("keys", "renamed")
        + texts("slices", "")
        + """
        node { name: "bias" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape { dim { size: 3 } } } } }
        node { name: "read" op: "RestoreV2" input: ["slices", "keys", "slices"] }
        node { name: "restore" op: "Assign" input: ["bias", "read"] }
        node { name: "double" op: "AssignAdd" input: ["bias", "bias"] }"""
    )
    command = ["train", "renamed.pbtxt", "--step", "double", "--steps", "1", *SAVING]
    graphmill.text(*command, "--checkpoint", FILES.parents[1] / "tensorflow/files/dense")
    graphmill.text(*command, "--checkpoint", "out/model")
    for value in stored(graphmill, {"bias": "float32[3]", "renamed": "float32[3]"}):
        assert value.tolist() == [40, 80, 120]
