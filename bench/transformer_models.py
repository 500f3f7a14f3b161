"""Hugging Face's transformers, as each of PyTorch's two exporters writes them with open sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Arrays = dict[str, npt.NDArray[Any]]

GPT2_LAYERS = 12
CACHE = [f"{layer}.{part}" for layer in range(GPT2_LAYERS) for part in ("key", "value")]


def normal(*shape: int) -> npt.NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def tokens(batch: int, length: int) -> npt.NDArray[np.int64]:
    return np.random.default_rng(0).integers(1000, 30000, (batch, length))


def gpt2_inputs(batch: int, length: int, past: int) -> Arrays:
    return {
        "input_ids": tokens(batch, length),
        "attention_mask": np.ones((batch, past + length), np.int64),
        **{f"past.{name}": normal(batch, 12, past, 64) for name in CACHE},
    }


def vit_inputs(batch: int) -> Arrays:
    return {"pixel_values": normal(batch, 3, 224, 224)}


def whisper_inputs(batch: int, length: int) -> Arrays:
    return {"input_features": normal(batch, 80, 3000), "decoder_input_ids": tokens(batch, length)}


def detr_inputs(batch: int, height: int, width: int) -> Arrays:
    return {"pixel_values": normal(batch, 3, height, width)}


def distilbert_inputs(batch: int, length: int) -> Arrays:
    """All sequences but the first end in padding."""
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": tokens(batch, length), "attention_mask": mask.astype(np.int64)}


def causal_mask(length: Any, visible: Any) -> Any:
    """Added to the last positions' scores. The library's own mask needs vmap, which does not export."""
    import torch

    keys = torch.arange(visible.shape[1])
    queries = torch.arange(length)[:, None] + visible.shape[1] - length
    return torch.where((keys <= queries) & (visible != 0)[:, None, None], 0.0, torch.finfo(torch.float32).min)


def run_gpt2(network: Any, ids: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
    import transformers

    cache = transformers.DynamicCache()
    for layer in range(GPT2_LAYERS):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    result = network(
        ids, attention_mask=causal_mask(ids.shape[1], mask), past_key_values=cache, use_cache=True
    )
    return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def run_whisper(network: Any, features: Any, ids: Any) -> tuple[Any, ...]:
    mask = causal_mask(ids.shape[1], ids.new_ones(ids.shape))
    result = network(features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False)
    return (result.logits,)


def run_detr(network: Any, pixels: Any) -> tuple[Any, ...]:
    result = network(pixels)
    return result.logits, result.pred_boxes


def run_classifier(network: Any, *inputs: Any) -> tuple[Any, ...]:
    return (network(*inputs).logits,)


@dataclass(frozen=True)
class Transformer:
    hub_name: str
    class_name: str
    run: Callable[..., tuple[Any, ...]]
    inputs: Callable[..., Arrays]
    # The arguments of `inputs`. The race uses the first; the export the last, which has no size below 2.
    sizes: list[tuple[int, ...]]
    # The open axes of each input.
    axes: list[dict[int, str]]
    outputs: list[str]

    def export(self, dynamo: bool, path: Path) -> None:
        import torch
        import transformers

        run = self.run

        class Wrapper(torch.nn.Module):
            def __init__(self, network: Any) -> None:
                super().__init__()
                self.network = network

            def forward(self, inputs: list[Any]) -> tuple[Any, ...]:
                return run(self.network, *inputs)

        inputs = self.inputs(*self.sizes[-1])
        arguments = ([torch.from_numpy(array) for array in inputs.values()],)
        network = Wrapper(getattr(transformers, self.class_name).from_pretrained(self.hub_name)).eval()
        options: dict[str, Any] = {
            "input_names": list(inputs),
            "output_names": self.outputs,
            "dynamo": dynamo,
        }
        with torch.no_grad():
            if dynamo:
                open_axes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.axes]
                network = torch.export.export(network, arguments, dynamic_shapes=(open_axes,), strict=False)
                # These checks of the inputs mean nothing to ONNX, and PyTorch 2.9 trips over them for a list.
                network._guards_code.clear()
                options["external_data"] = False
            else:
                options |= {"dynamic_axes": dict(zip(inputs, self.axes, strict=True)), "opset_version": 17}
            torch.onnx.export(network, arguments, str(path), **options)


TRANSFORMERS = {
    "gpt2": Transformer(
        "openai-community/gpt2",
        "GPT2LMHeadModel",
        run_gpt2,
        gpt2_inputs,
        [(1, 1, 127), (1, 9, 0), (2, 3, 5)],
        [{0: "batch", 1: "length"}, {0: "batch", 1: "total"}, *[{0: "batch", 2: "past"}] * len(CACHE)],
        ["logits", *(f"present.{name}" for name in CACHE)],
    ),
    "distilbert": Transformer(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "DistilBertForSequenceClassification",
        run_classifier,
        distilbert_inputs,
        [(1, 128), (3, 20), (2, 7)],
        [{0: "batch", 1: "length"}] * 2,
        ["logits"],
    ),
    "vit": Transformer(
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        run_classifier,
        vit_inputs,
        [(1,), (3,), (2,)],
        [{0: "batch"}],
        ["logits"],
    ),
    "whisper-tiny": Transformer(
        "openai/whisper-tiny",
        "WhisperForConditionalGeneration",
        run_whisper,
        whisper_inputs,
        [(1, 32), (1, 1), (2, 5)],
        [{0: "batch"}, {0: "batch", 1: "length"}],
        ["logits"],
    ),
    "detr": Transformer(
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        run_detr,
        detr_inputs,
        [(1, 480, 640), (1, 211, 157), (2, 128, 160)],
        [{0: "batch", 2: "height", 3: "width"}],
        ["logits", "pred_boxes"],
    ),
}
