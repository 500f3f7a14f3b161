"""The benchmark's models: where each comes from, and what it is fed."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from overhead_models import write_chain, write_loop
from quantised_models import quantise_dynamically, quantise_statically
from transformer_models import TRANSFORMERS, Arrays

OPSET = 17
IMAGE_SHAPE = (1, 3, 224, 224)
VOCABULARY_SIZE = 30522


def image_inputs() -> Arrays:
    return {"image": np.random.default_rng(0).standard_normal(IMAGE_SHAPE, dtype=np.float32)}


def token_inputs(batch: int = 1, length: int = 128) -> Arrays:
    """The first sequence is full; any others end in padding, so that the mask matters."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, length, (batch, 1), endpoint=True)
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    return {
        "input_ids": random.integers(1000, VOCABULARY_SIZE, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


def pixel_inputs() -> Arrays:
    return {"image": np.random.default_rng(0).uniform(0, 255, (1, 224, 224, 3)).astype(np.float32)}


def loop_inputs() -> Arrays:
    return {"start": np.array([-3, 0, 2, 40], np.float32)}


def digit_inputs() -> Arrays:
    random = np.random.default_rng(0)
    return {
        "digits": random.random((32, 28, 28, 1), np.float32),
        "labels": random.integers(0, 10, 32, np.int32),
    }


def table_inputs(rows: int = 100) -> Arrays:
    return {"X": np.random.default_rng(rows).standard_normal((rows, 20), dtype=np.float32)}


def export(network: Any, inputs: Arrays, outputs: list[str], path: Path, **options: Any) -> None:
    import torch

    torch.onnx.export(
        network.eval(),
        tuple(torch.from_numpy(array) for array in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=OPSET,
        dynamo=False,
        **options,
    )


def export_timm(name: str, path: Path) -> None:
    import timm

    export(timm.create_model(f"hf-hub:{name}", pretrained=True), image_inputs(), ["logits"], path)


def export_mobilenet(path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    # With no momentum, one pass sets each batch norm to the statistics of its input. Under the default
    # statistics the activations would shrink to nothing, and agreement on the outputs would prove little.
    network = torchvision.models.mobilenet_v2(norm_layer=partial(torch.nn.BatchNorm2d, momentum=None))
    with torch.no_grad():
        network.train()(torch.randn(4, *IMAGE_SHAPE[1:]))
    export(network, image_inputs(), ["logits"], path)


def export_bert(name: str, path: Path) -> None:
    import transformers

    inputs = token_inputs(batch=2)
    axes = {tensor: {0: "batch", 1: "length"} for tensor in [*inputs, "last_hidden_state"]}
    axes["pooler_output"] = {0: "batch"}
    network = transformers.BertModel.from_pretrained(name)
    export(network, inputs, ["last_hidden_state", "pooler_output"], path, dynamic_axes=axes)


def export_forest(path: Path) -> None:
    import skl2onnx
    import sklearn.ensemble

    rows = table_inputs(5000)["X"]
    labels = np.digitize(rows[:, 0] * rows[:, 1] + rows[:, 2:].sum(1) / 4, [-0.5, 0.5])
    forest = sklearn.ensemble.RandomForestClassifier(100, random_state=0).fit(rows, labels)
    path.write_bytes(skl2onnx.to_onnx(forest, rows[:1], options={"zipmap": False}).SerializeToString())


def download(name: str, path: Path) -> None:
    import huggingface_hub

    shutil.copyfile(huggingface_hub.hf_hub_download(name, "onnx/model.onnx"), path)


@dataclass(frozen=True)
class Model:
    # None for a SavedModel, which tensorflow_models.py writes. Takes the path to write, after that of the
    # float model if there is one.
    write: Callable[..., None] | None
    inputs: Callable[[], Arrays]
    quantised_from: str | None = None
    # Whether a run is a step that changes the variables.
    trains: bool = False
    # Of other shapes, on which only the answers are compared.
    other_inputs: tuple[Callable[[], Arrays], ...] = ()


MODELS = {
    "resnet18": Model(partial(export_timm, "timm/resnet18.a1_in1k"), image_inputs),
    "resnet50": Model(partial(export_timm, "timm/resnet50.a1_in1k"), image_inputs),
    "mobilenetv2": Model(export_mobilenet, image_inputs),
    "minilm": Model(partial(download, "Xenova/all-MiniLM-L6-v2"), token_inputs),
    "bert-base": Model(partial(export_bert, "google-bert/bert-base-uncased"), token_inputs),
    "minilm-int8": Model(quantise_dynamically, token_inputs, "minilm"),
    "resnet50-int8": Model(partial(quantise_statically, image_inputs()), image_inputs, "resnet50"),
    "forest": Model(export_forest, table_inputs),
    "tiny-chain": Model(write_chain, loop_inputs),
    "onnx-loop": Model(write_loop, loop_inputs),
    "keras-mobilenetv2": Model(None, pixel_inputs),
    "keras-resnet50": Model(None, pixel_inputs),
    "keras-efficientnetb0": Model(None, pixel_inputs),
    "tiny-loop": Model(None, loop_inputs),
    "train-mlp": Model(None, digit_inputs, trains=True),
    "train-cnn": Model(None, digit_inputs, trains=True),
}
for name, transformer in TRANSFORMERS.items():
    raced, *others = (partial(transformer.inputs, *sizes) for sizes in transformer.sizes)
    MODELS[name] = Model(partial(transformer.export, False), raced, other_inputs=tuple(others))
    MODELS[f"{name}-dynamo"] = Model(partial(transformer.export, True), raced, other_inputs=tuple(others))


def fetch(name: str, cache: Path, tensorflow_python: Path) -> Path:
    """The model's ONNX file or SavedModel folder, made on first use."""
    write, source = MODELS[name].write, MODELS[name].quantised_from
    path = cache / (f"{name}.onnx" if write else name)
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        if write and source:
            write(fetch(source, cache, tensorflow_python), unfinished)
        elif write:
            write(unfinished)
        else:
            script = Path(__file__).with_name("tensorflow_models.py")
            subprocess.run([tensorflow_python, script, name, unfinished], check=True)
        unfinished.rename(path)
    return path
