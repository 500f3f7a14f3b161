"""Quantises the benchmark's float models with ONNX Runtime's own tools."""

from pathlib import Path
from typing import Any

import numpy.typing as npt


def quantise_dynamically(source: Path, path: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, path)


def quantise_statically(inputs: dict[str, npt.NDArray[Any]], source: Path, path: Path) -> None:
    """QDQ with a scale for each channel, and the uint8 activations that suit ONNX Runtime on x86-64."""
    from onnxruntime import quantization

    samples = iter([inputs])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, npt.NDArray[Any]] | None:
            return next(samples, None)

    quantization.quantize_static(
        source, path, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
