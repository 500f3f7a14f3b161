"""graphmill.verify."""

import numpy as np
import pytest

import graphmill as gm

X = np.array([1, 2, 3], np.float32)


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.gmir"
    path.write_text(
        'gmir 1\n%x = Input() {type=float32[n]}\n%a = Neg(%x)\n%y = Exp(%a)\nOutput(%y) {name="y"}\n'
    )
    return path


def test_a_model_agrees_with_the_reference_on_made_up_inputs(model):
    result = gm.verify(model, threads=1)
    assert result
    assert [tensor.name for tensor in result.tensors] == ["y"]
    assert "agrees with the reference" in str(result)


def test_the_first_tensor_that_differs_is_named(model):
    assert gm.verify(model, {"x": X}, expect={"y": np.exp(-X), "a": -X})
    result = gm.verify(model, {"x": X}, expect={"y": np.exp(X), "a": X})
    assert not result
    assert (result.first_difference.name, result.first_difference.deviation) == ("a", 2)
    assert (result.cause, result.flags, result.culprits) == ("reference", None, [])


def test_another_shape_is_beyond_any_tolerance(model):
    assert gm.verify(model, {"x": X}, expect={"y": X[:2]}, tolerance=9).tensors[0].deviation == np.inf


def test_bad_arguments_are_refused(model):
    with pytest.raises(ValueError, match="from 0 up"):
        gm.verify(model, tolerance=-1)
    with pytest.raises(gm.Error, match="no value is given"):
        gm.verify(model, expect={"y": X})
    with pytest.raises(gm.Error, match="no tensor is expected"):
        gm.verify(model, {"x": X}, expect={})
