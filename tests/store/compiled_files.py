"""A model to compile, and edits of a .gmill file by the layout in docs/compiled-models.md."""

import ctypes
import struct
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

VERSION_1 = Path(__file__).with_name("version_1.gmill")
VERSION, PORTABLE, TARGETED, BUILD, INSTRUCTION_SET, CHECKSUM, HEADER_BYTES = 8, 24, 48, 72, 80, 120, 128

_xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
_xxh3.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
_xxh3.restype = ctypes.c_uint64


def checksum(data: bytes) -> bytes:
    return struct.pack("<Q", _xxh3(bytes(data), len(data)))


def part(data: bytes, field: int) -> range:
    offset, size = struct.unpack_from("<QQ", data, field)
    return range(offset, offset + size)


def sealed(data: bytearray) -> bytearray:
    """With the checksums of the metadata and the header made right again."""
    for field in (PORTABLE, TARGETED):
        place = part(data, field)
        data[field + 16 : field + 24] = checksum(data[place.start : place.stop])
    data[CHECKSUM:HEADER_BYTES] = checksum(data[:CHECKSUM])
    return data


def model_of(nodes, inputs: dict[str, tuple[int, list]], weights: dict[str, np.ndarray]) -> ModelProto:
    """Its output is y."""
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, *declared) for name, declared in inputs.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def layer_weights(width: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(width)
    shapes = {"first": (width, width), "bias": (width,), "second": (width, width)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def two_layers(width: int = 200) -> ModelProto:
    nodes = [
        helper.make_node("Gemm", ["x", "first", "bias"], ["sum"], name="layer"),
        helper.make_node("Relu", ["sum"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["y"]),
    ]
    return model_of(nodes, {"x": (TensorProto.FLOAT, ["batch", width])}, layer_weights(width))


def rows(count: int, width: int = 200) -> np.ndarray:
    return np.random.default_rng(count).standard_normal((count, width), np.float32)
