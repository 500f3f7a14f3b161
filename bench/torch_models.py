"""Exports PyTorch networks: trained ones from Hugging Face, and torchvision's with seeded weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformer_models import Arrays, causal_mask

OPSET = 17
CALIBRATION_BATCH = 4

# Takes `count` and `seed`, and gives a batch.
Images = Callable[..., Any]


def export(network: Any, inputs: Arrays, outputs: list[str], path: Path, **options: Any) -> None:
    import torch

    with torch.no_grad():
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


def wrapped(network: Any, run: Callable[..., Any]) -> Any:
    """A module whose `forward` is `run(network, *inputs)`."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *inputs: Any) -> Any:
            return run(self.network, *inputs)

    return Wrapper()


def make_lifelike(network: Any, batch: Any) -> None:
    """As initialised, biases are zero, some branches are switched off, and activations shrink to nothing, so
    that agreement on the outputs would prove little. Each batch norm gets the statistics of its input."""
    import torch

    network.eval()
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith(("bias", "layer_scale")):
                parameter.add_(torch.rand_like(parameter) / 10)
            # Mask R-CNN's masks would otherwise be saturated, with edges far steeper than trained ones.
            if name.endswith("mask_fcn_logits.weight"):
                parameter.div_(10)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                layer.weight.uniform_(0.5, 1)
                layer.bias.uniform_(0, 0.5)
                layer.momentum = 1.0
                layer.train()
        network(torch.from_numpy(batch))


def seeded(name: str, images: Images, **settings: Any) -> Any:
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name, **settings)
    make_lifelike(network, images(count=CALIBRATION_BATCH, seed=1))
    return network


def export_classifier(name: str, images: Images, path: Path) -> None:
    export(seeded(name, images), {"image": images()}, ["logits"], path)


def export_segmenter(name: str, images: Images, path: Path) -> None:
    network = wrapped(seeded(name, images, weights_backbone=None), lambda inner, image: inner(image)["out"])
    export(network, {"image": images()}, ["classes"], path)


def export_detector(name: str, outputs: list[str], images: Images, path: Path, **settings: Any) -> None:
    """With the resizing before the network, and the decoding and suppression of boxes after it."""

    def run(network: Any, image: Any) -> list[Any]:
        (found,) = network(image)
        return [found[output] for output in outputs]

    network = seeded(name, images, weights_backbone=None, **settings)
    export(wrapped(network, run), {"image": images()}, outputs, path)


def export_style_transfer(images: Images, path: Path) -> None:
    """The network of Johnson, Alahi and Fei-Fei, in its usual form: instance norms and upsampling."""
    import torch
    from torch import nn

    def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")

    def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> list[Any]:
        return [
            convolution(inputs, outputs, size, stride),
            nn.InstanceNorm2d(outputs, affine=True),
            nn.ReLU(),
        ]

    def residual() -> Any:
        branch = nn.Sequential(*layer(128, 128, 3), *layer(128, 128, 3)[:-1])
        return wrapped(branch, lambda inner, features: features + inner(features))

    torch.manual_seed(0)
    layers = [*layer(3, 32, 9), *layer(32, 64, 3, 2), *layer(64, 128, 3, 2), *(residual() for _ in range(5))]
    for width in (128, 64):
        layers += [nn.Upsample(scale_factor=2), *layer(width, width // 2, 3)]
    network = nn.Sequential(*layers, convolution(32, 3, 9))
    make_lifelike(network, images())
    export(network, {"image": images()}, ["styled"], path)


def export_trained(
    hub_name: str, class_name: str, output: str, inputs: Callable[[], Arrays], path: Path
) -> None:
    """With one input, which keeps its size."""
    import torch
    import transformers

    network = getattr(transformers, class_name).from_pretrained(hub_name, dtype=torch.float32)
    export(wrapped(network, lambda inner, first: inner(first)[output]), inputs(), [output], path)


def export_prompt_reader(hub_name: str, inputs: Callable[[], Arrays], path: Path) -> None:
    """A language model that reads a prompt, and gives the logits of the next token."""
    import torch
    import transformers

    def run(network: Any, ids: Any) -> Any:
        mask = causal_mask(ids.shape[1], ids.new_ones(ids.shape))
        return network(ids, attention_mask=mask, use_cache=False, logits_to_keep=1).logits

    network = transformers.AutoModelForCausalLM.from_pretrained(hub_name, dtype=torch.float32)
    export(wrapped(network, run), inputs(), ["logits"], path, dynamic_axes={"input_ids": {1: "length"}})
