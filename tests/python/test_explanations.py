"""graphmill.explain."""

from pathlib import Path

import numpy as np
import pytest

import graphmill

MODEL = Path(__file__).resolve().parents[2] / "examples" / "digits.onnx"


def test_an_explanation_has_text_data_and_a_page():
    image = np.repeat(np.load(MODEL.with_name("sample.npy")), 3, axis=0)
    explanation = graphmill.explain(MODEL, {"image": image}, disable=["fuse-epilogues"])
    assert explanation.data["inputs"][0]["shape"] == list(image.shape)
    assert "fuse-epilogues" not in [entry["name"] for entry in explanation.data["passes"]]
    assert "Steps:" in str(explanation)
    assert explanation.page.startswith("<!DOCTYPE html>")


def test_a_profile_has_the_runs_asked_for():
    assert graphmill.explain(MODEL, profile=True, runs=2).data["profile"]["runs"] == 2
    with pytest.raises(ValueError, match="at least 1"):
        graphmill.explain(MODEL, profile=True, runs=0)


def test_a_missing_model_is_an_error():
    with pytest.raises(graphmill.Error, match=r"missing\.onnx"):
        graphmill.explain("missing.onnx")
