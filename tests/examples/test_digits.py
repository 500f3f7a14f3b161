import subprocess
from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples/digits.onnx"
SAMPLE = ROOT / "examples/sample.npy"
SAMPLE_LABEL = 2


def dev_run(*arguments, folder):
    return subprocess.run([ROOT / "dev", "run", *arguments], cwd=folder, capture_output=True, text=True)


def test_dev_run_alone_names_the_sample_digit(tmp_path):
    result = dev_run(folder=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[:3] == ["digit:", "int64[1]", str(SAMPLE_LABEL)]


def test_dev_run_takes_paths_from_the_callers_folder_and_agrees_with_onnx(tmp_path):
    sample = np.load(SAMPLE)
    images = np.concatenate([sample, sample[:, ::-1], sample.transpose(0, 2, 1)])
    np.save(tmp_path / "images.npy", images)

    result = dev_run(MODEL, "-i", "image=images.npy", "-o", "outputs.npz", folder=tmp_path)

    assert result.returncode == 0, result.stderr
    digit, probabilities = ReferenceEvaluator(str(MODEL)).run(None, {"image": images})
    outputs = np.load(tmp_path / "outputs.npz")
    assert outputs["digit"][0] == SAMPLE_LABEL
    np.testing.assert_array_equal(outputs["digit"], digit, strict=True)
    np.testing.assert_allclose(outputs["probabilities"], probabilities, rtol=1e-4, atol=1e-7, strict=True)


def test_dev_run_passes_on_a_failure(tmp_path):
    result = dev_run("missing.onnx", folder=tmp_path)
    assert result.returncode == 1
    assert "missing.onnx" in result.stderr
