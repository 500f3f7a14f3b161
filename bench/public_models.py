"""Other people's small trained models, from the acceptance cases, which lie outside the repository."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

from model import Model
from transformer_models import Arrays

CASES = Path(__file__).resolve().parents[2] / "shared/cases"
ONNX_CASES = ("silero-vad", "gtcrn", "dtln-stage1", "ultraface")
TENSORFLOW_CASES = ("kws-lstm", "kws-gru", "kws-crnn", "hey-snips", "mtcnn")
# The models that cannot be raced here.
SKIPPED = () if CASES.is_dir() else (*ONNX_CASES, *TENSORFLOW_CASES)


def case_inputs(case: Path) -> Arrays:
    return dict(np.load(case / "inputs.npz"))


def copy_with_constant_weights(case: Path, path: Path) -> None:
    """ONNX Runtime does not fold a weight that is also listed as an input."""
    import onnx

    model = onnx.load(case / "model.onnx")
    weights = {weight.name for weight in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    # Before version 4, every weight had to be an input.
    model.ir_version = max(model.ir_version, 4)
    path.write_bytes(model.SerializeToString())


def public_models() -> dict[str, Model]:
    if SKIPPED:
        return {}
    models = {}
    for name in ONNX_CASES:
        case = CASES / "onnx-public" / name
        models[name] = Model("small", partial(copy_with_constant_weights, case), partial(case_inputs, case))
    for name in TENSORFLOW_CASES:
        case = CASES / "tf-public" / name
        copy = partial(shutil.copyfile, case / "model.pb")
        fetches = tuple(np.load(case / "expected.npz"))
        models[name] = Model("frozen", copy, partial(case_inputs, case), fetches=fetches)
    return models
