"""The Python package beside TensorFlow and ONNX Runtime."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import graphmill as gm

ROOT = Path(__file__).resolve().parents[2]
DIGITS = str(ROOT / "examples" / "digits.onnx")


@pytest.mark.parametrize(
    "order", ["graphmill, tensorflow, onnxruntime", "onnxruntime, tensorflow, graphmill"]
)
def test_all_three_work_in_one_process_in_either_order_of_import(order):
    script = f"""
import {order}, numpy
image = tensorflow.convert_to_tensor(numpy.load({str(ROOT / "examples" / "sample.npy")!r})) + 0
print(*graphmill.load({DIGITS!r}).run({{"image": image}})["digit"])
print(*onnxruntime.InferenceSession({DIGITS!r}).run(["digit"], {{"image": image.numpy()}})[0])
print(graphmill.Session().add({str(ROOT / "examples" / "training" / "graph.pb")!r}, init="init", step="step"))
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build" / "release" / "python")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["2", "2", "0"]), done.stderr


@pytest.mark.parametrize("names", [None, [], ["probabilities"], ["probabilities", "digit"]])
def test_inference_session_answers_as_onnx_runtimes_does(names):
    ours, theirs = (
        module.InferenceSession(DIGITS, providers=["CPUExecutionProvider"]) for module in (gm, onnxruntime)
    )

    def ports(session):
        return [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]

    assert ports(ours) == ports(theirs)
    feeds = {"image": np.random.default_rng(0).integers(0, 17, (3, 8, 8)).astype(np.float32)}
    for found, wanted in zip(ours.run(names, feeds), theirs.run(names, feeds), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-7, strict=True)
