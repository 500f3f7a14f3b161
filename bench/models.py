"""The benchmark's models: where each comes from, and what it is fed."""

import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import keras_inputs
from downloads import from_hub
from model import Model
from overhead_models import write_chain, write_loop
from public_models import public_models
from quantised_models import quantise_dynamically, quantise_statically
from real_inputs import table
from real_models import REAL_MODELS
from tabular_models import export_forest
from torch_models import export, wrapped
from transformer_models import TRANSFORMERS, Arrays, gpt2_inputs

IMAGE_SHAPE = (3, 224, 224)
LARGE_BATCH = 8
VOCABULARY_SIZE = 30522


def image_inputs(batch: int = 1) -> Arrays:
    return {"image": np.random.default_rng(0).standard_normal((batch, *IMAGE_SHAPE), dtype=np.float32)}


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


def table_inputs() -> Arrays:
    return {"X": table(100)}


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
        network.train()(torch.randn(4, *IMAGE_SHAPE))
    export(network, image_inputs(), ["logits"], path)


def export_bert(name: str, path: Path) -> None:
    import transformers

    inputs = token_inputs(batch=2)

    # The exporter would pass every default of the model's `forward` by position.
    def run(network: Any, ids: Any, mask: Any, types: Any) -> Any:
        return network(input_ids=ids, attention_mask=mask, token_type_ids=types).to_tuple()

    network = wrapped(transformers.BertModel.from_pretrained(name), run)
    axes = {tensor: {0: "batch", 1: "length"} for tensor in [*inputs, "last_hidden_state"]}
    axes["pooler_output"] = {0: "batch"}
    export(network, inputs, ["last_hidden_state", "pooler_output"], path, dynamic_axes=axes)


def with_large_batch(source: Path, path: Path) -> None:
    import onnx

    model = onnx.load(source)
    del model.graph.value_info[:]
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = LARGE_BATCH
    path.write_bytes(model.SerializeToString())


MODELS = {
    **REAL_MODELS,
    "keras-ranker": Model("keras", None, keras_inputs.ranker_inputs),
    "keras-text": Model("keras", None, keras_inputs.text_inputs),
    "keras-mel": Model("keras", None, keras_inputs.sound_inputs),
    "keras-transformer": Model("keras", None, keras_inputs.transformer_inputs),
    "keras-transformer-int8": Model("keras", None, keras_inputs.transformer_inputs, is_quantised=True),
    "resnet18": Model("main", partial(export_timm, "timm/resnet18.a1_in1k"), image_inputs),
    "resnet50": Model("main", partial(export_timm, "timm/resnet50.a1_in1k"), image_inputs),
    "mobilenetv2": Model("main", export_mobilenet, image_inputs),
    "minilm": Model("main", partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), token_inputs),
    "bert-base": Model("main", partial(export_bert, "google-bert/bert-base-uncased"), token_inputs),
    **{
        f"{name}-batch8": Model("shapes", with_large_batch, partial(image_inputs, LARGE_BATCH), name)
        for name in ("resnet18", "resnet50", "mobilenetv2")
    },
    "minilm-batch8": Model("shapes", None, partial(token_inputs, LARGE_BATCH), "minilm"),
    "bert-base-batch8": Model("shapes", None, partial(token_inputs, LARGE_BATCH), "bert-base"),
    "gpt2-batch8": Model("shapes", None, partial(gpt2_inputs, LARGE_BATCH, 1, 127), "gpt2"),
    "minilm-16": Model("shapes", None, partial(token_inputs, length=16), "minilm"),
    "minilm-512": Model("shapes", None, partial(token_inputs, length=512), "minilm"),
    "minilm-int8": Model("int8", quantise_dynamically, token_inputs, "minilm", is_quantised=True),
    "resnet50-int8": Model(
        "int8", partial(quantise_statically, image_inputs), image_inputs, "resnet50", is_quantised=True
    ),
    **public_models(),
    "tiny-chain": Model("overhead", write_chain, loop_inputs),
    "onnx-loop": Model("overhead", write_loop, loop_inputs),
    "forest": Model("exports", export_forest, table_inputs),
    "keras-mobilenetv2": Model("saved", None, pixel_inputs),
    "keras-resnet50": Model("saved", None, pixel_inputs),
    "keras-efficientnetb0": Model("saved", None, pixel_inputs),
    "tiny-loop": Model("saved", None, loop_inputs),
    "train-mlp": Model("training", None, digit_inputs),
    "train-cnn": Model("training", None, digit_inputs),
}
for name, transformer in TRANSFORMERS.items():
    raced, *others = (partial(transformer.inputs, *sizes) for sizes in transformer.sizes)
    MODELS[name] = Model(
        "main" if name == "gpt2" else "exports",
        partial(transformer.export, False),
        raced,
        other_inputs=tuple(others),
    )
    MODELS[f"{name}-dynamo"] = Model(
        "exports", partial(transformer.export, True), raced, other_inputs=tuple(others)
    )

GROUPS = {
    "real": list(REAL_MODELS),
    "tuned": [name for name, model in REAL_MODELS.items() if not model.is_held_out],
    "keras": [name for name, model in MODELS.items() if model.table == "keras"],
}


def fetch(name: str, cache: Path, tensorflow_python: Path) -> Path:
    """The model's file or SavedModel folder, made on first use."""
    write, source = MODELS[name].write, MODELS[name].source
    if source and not write:
        return fetch(source, cache, tensorflow_python)
    suffix = ".pb" if MODELS[name].table == "frozen" else ".onnx"
    path = cache / (name + suffix if write else name)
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
