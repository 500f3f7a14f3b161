"""Quantises the benchmark's float models with ONNX Runtime's own tools."""

from collections.abc import Callable
from pathlib import Path

from transformer_models import Arrays

PER_CHANNEL_OPSET = 13


def quantise_dynamically(source: Path, path: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, path)


def quantise_statically(inputs: Callable[[], Arrays], source: Path, path: Path) -> None:
    """QDQ with a scale for each channel, and the uint8 activations that suit ONNX Runtime on x86-64."""
    import onnx
    from onnxruntime import quantization

    samples = iter([inputs()])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Arrays | None:
            return next(samples, None)

    model = onnx.load(source)
    if model.opset_import[0].version < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    quantization.quantize_static(
        model, path, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
