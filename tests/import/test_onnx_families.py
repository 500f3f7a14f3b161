"""Scatter, signal, vision, loss and attention ops against ONNX's reference evaluator, with symbolic sizes."""

import struct
import zlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_models import declare, floats, model, node, single_op

X = floats(2, 4, 5, 6)
LABELS = np.random.default_rng(0).integers(0, 4, (2, 5, 6))
BYTES = np.uint8([[1, 200, 7], [255, 0, 96]])
REGIONS = np.float32([[0.3, 0.2, 4.6, 3.9], [-2, 1, 9, 1.5]])
REPEATS = np.float32([[2, 1, 2, 0], [5, 5, 5, 9]])
QUERIES, KEYS, PAST = floats(2, 4, 3, 6), floats(2, 2, 3, 6), floats(2, 2, 4, 6)
TABLE = floats(9, 2)
STEPS = np.int64([[0, 8, 3], [1, 2, 2]])
STATISTICS = [floats(4), floats(2, 4)[0], floats(2, 4)[1], floats(4) ** 2]


def case(op: str, inputs: list, outputs: str = "y", **attributes):
    return pytest.param(op, inputs, outputs, attributes, id=op)


def compare(found: dict, expected: list, tolerance: float = 2e-5) -> None:
    for value, wanted in zip(found.values(), expected, strict=True):
        assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(value, wanted, rtol=tolerance, atol=tolerance)


CASES = [
    case("BitShift", [BYTES, np.uint8([1, 7, 8])], direction="LEFT"),
    case("BitShift", [BYTES, np.uint8([1, 7, 9])], direction="RIGHT"),
    *(case(op, [BYTES, BYTES[1]]) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    case("BitwiseNot", [BYTES.astype(np.uint64)]),
    case("BitCast", [X], to=TensorProto.INT32),
    case("CumProd", [X, 2], exclusive=1, reverse=1),
    case("Det", [floats(2, 3, 4, 4)]),
    case("ScatterElements", [X[0, 0], [[0, -1], [0, 2]], floats(2, 2)], axis=0, reduction="add"),
    case("ScatterElements", [BYTES, [[2], [-3]], np.uint8([[9], [8]])], axis=1),
    case("ScatterND", [X, [[0, -1], [0, 3]], floats(2, 5, 6)]),
    case("TensorScatter", [X, floats(2, 4, 2, 6), [4, 1]], mode="circular"),
    case("TensorScatter", [X, floats(2, 3, 5, 6)], axis=1),
    case("ReverseSequence", [X, [2, 1, 1, 2]]),
    case("Unique", [REPEATS], "y first inverse counts", axis=-1),
    case("Unique", [REPEATS[0]], "y first inverse counts", sorted=0),
    case("MaxPool", [X[:1, :1]], "y indices", kernel_shape=[2, 3], strides=[2, 2], storage_order=1),
    case("MaxPool", [X], "y indices", kernel_shape=[2, 2], strides=[2, 2]),
    case("MaxUnpool", [X[:1, :1, :1, :2], [[[[5, 2]]]], [1, 1, 3, 5]], kernel_shape=[2, 2], strides=[2, 2]),
    case("BatchNormalization", [X, *STATISTICS], "y mean variance", training_mode=1, momentum=0.7),
    case("DFT", [X[..., :2].astype(np.float64), 7, 1]),
    case("DFT", [X[..., :1]], onesided=1),
    case("DFT", [X[..., :2]], onesided=1, inverse=1),
    case("STFT", [floats(2, 30, 1), 4, floats(8), 8]),
    *(case(op, [9], periodic=0) for op in ("HannWindow", "HammingWindow", "BlackmanWindow")),
    case("MelWeightMatrix", [12, 256, 16000, np.float32(20), np.float32(7600)]),
    *(
        case("GridSample", [X, floats(2, 3, 4, 2)], mode=mode, padding_mode=padding, align_corners=aligned)
        for mode, padding, aligned in [
            ("linear", "zeros", 0),
            ("nearest", "reflection", 1),
            ("cubic", "zeros", 1),
        ]
    ),
    case("GridSample", [X[None], floats(1, 2, 3, 2, 3)], padding_mode="border"),
    case("AffineGrid", [floats(2, 2, 3), [2, 1, 3, 4]]),
    case("AffineGrid", [floats(2, 3, 4), [2, 1, 2, 3, 4]], align_corners=1),
    case("RoiAlign", [X, REGIONS, [1, 0]], output_height=2, output_width=3),
    case("RoiAlign", [X, REGIONS, [1, 0]], mode="max", sampling_ratio=2, spatial_scale=0.5),
    case(
        "NonMaxSuppression", [abs(floats(2, 9, 4)), floats(2, 3, 9), [4], np.float32([0.2]), np.float32([0])]
    ),
    case("CenterCropPad", [X, [9, 2]], axes=[-1, 2]),
    case("Col2Im", [floats(2, 12, 12), [5, 4], [2, 2]], strides=[2, 1], pads=[1, 0, 0, 1]),
    case(
        "DeformConv",
        [X, floats(6, 4, 2, 2), floats(2, 16, 4, 5), floats(6), floats(2, 8, 4, 5)],
        offset_group=2,
    ),
    case("NegativeLogLikelihoodLoss", [X, LABELS, abs(floats(4))], ignore_index=2),
    case("SoftmaxCrossEntropyLoss", [X, LABELS], "y logarithms", reduction="none"),
    case("Resize", [X[0, 0], None, None, [2, 4]], mode="cubic", antialias=1),
    case(
        "Resize",
        [X[0, 0], None, np.float32([2, 3])],
        mode="linear",
        coordinate_transformation_mode="align_corners",
    ),
    case("Resize", [X[0, 0], None, None, [9, 9]], keep_aspect_ratio_policy="not_larger"),
    case("Resize", [BYTES, None, None, [3, 7]], mode="cubic"),
    case(
        "Resize",
        [X[0, 0], np.float32([0.1, 0.4, 1.3, 0.9]), None, [4, 3]],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    ),
    case("Attention", [QUERIES, KEYS, -KEYS, None, PAST, -PAST], "y keys values", is_causal=1),
    case(
        "Attention", [QUERIES, KEYS, KEYS, floats(3, 3)], "y k v scores", softcap=2.0, qk_matmul_output_mode=2
    ),
    case("Attention", [QUERIES, PAST, PAST, floats(2, 1, 3, 3), None, None, [2, 3]]),
    case("RotaryEmbedding", [QUERIES, TABLE, -TABLE[::-1], STEPS], rotary_embedding_dim=4),
    case("RotaryEmbedding", [floats(2, 3, 8), TABLE[STEPS], TABLE[STEPS] ** 2], interleaved=1, num_heads=2),
    case("Einsum", [floats(3, 2, 3, 3), floats(2, 2)], equation="ijii,jj->ij"),
]


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), CASES)
def test_op_agrees_with_the_onnx_reference(graphmill, op, inputs, outputs, attributes):
    graph, feeds = single_op(op, 26, inputs, outputs, **attributes)
    expected = ReferenceEvaluator(graph).run(None, feeds)
    compare(graphmill.run(graph, feeds, "--reference"), expected)
    for size in graph.graph.input[0].type.tensor_type.shape.dim:
        size.Clear()
    compare(graphmill.run(graph, feeds), expected)


def test_stft_keeps_the_faint_bins_of_short_frames(graphmill):
    signal = np.float32(np.sin(np.arange(2000) / 50) / 100)
    window = np.float32(np.hanning(21)[:20])
    graph, feeds = single_op("STFT", 17, [signal[None, :, None], 5, window, 20])
    (spectra,) = graphmill.run(graph, feeds).values()
    frames = np.lib.stride_tricks.sliding_window_view(signal, 20)[::5] * window
    expected = np.fft.rfft(np.float64(frames))
    np.testing.assert_allclose(spectra[0, ..., 0] + 1j * spectra[0, ..., 1], expected, rtol=1e-5)


def test_scatter_nd_combines_updates_at_negative_indices(graphmill):
    graph, feeds = single_op("ScatterND", 18, [BYTES, [[0, -1], [-2, 2]], np.uint8([9, 8])], reduction="max")
    compare(graphmill.run(graph, feeds), [np.uint8([[1, 200, 9], [255, 0, 96]])])


@pytest.mark.parametrize(
    ("layout", "pixel"), {"RGB": [200, 9, 50], "BGR": [50, 9, 200], "Grayscale": [71]}.items()
)
def test_image_decoder_gives_each_pixel_format(graphmill, layout, pixel):
    header = (1).to_bytes(4, "big") * 2 + bytes([8, 2, 0, 0, 0])
    png = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(bytes([0, 200, 9, 50])), b"IEND"):
        png += (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
    graph, feeds = single_op("ImageDecoder", 20, [np.frombuffer(png, np.uint8)], pixel_format=layout)
    compare(graphmill.run(graph, feeds), [np.uint8([[pixel]])])


@pytest.mark.parametrize(
    "file",
    [
        b"P6 # a comment\n1 2\n255\n\1\2\3\4\5\6",
        b"BM" + struct.pack("<8x4I2H24x", 54, 40, 1, 2, 1, 24) + b"\6\5\4\0\3\2\1\0",
    ],
    ids=["ppm", "bmp"],
)
def test_image_decoder_reads_plain_rows_and_refuses_too_few(graphmill, file):
    graph, feeds = single_op("ImageDecoder", 20, [np.frombuffer(file, np.uint8)])
    compare(graphmill.run(graph, feeds), [np.uint8([[[1, 2, 3]], [[4, 5, 6]]])])
    graph, feeds = single_op("ImageDecoder", 20, [np.frombuffer(file[:-1], np.uint8)])
    assert "damaged" in graphmill.error("run", graph, *graphmill.feed(feeds))


@pytest.mark.parametrize(
    "file",
    [
        b"P6 60000 60000 255\n\1\2\3",
        b"P6 0 -1 255\n",
        b"BM" + struct.pack("<8x4I2H24x", 54, 40, 60000, 2**31 - 1, 1, 24) + b"\6\5\4\0",
        b"BM" + struct.pack("<8x4I2H24x", 2**32 - 1, 40, 1, 1, 1, 24) + b"\6\5\4\0",
    ],
    ids=["huge ppm", "empty ppm", "huge bmp", "rows past the end"],
)
def test_image_decoder_does_not_trust_a_header(graphmill, file):
    graph, feeds = single_op("ImageDecoder", 20, [np.frombuffer(file, np.uint8)])
    assert "damaged" in graphmill.error("run", graph, *graphmill.feed(feeds))


def test_lp_pool_adds_partial_windows(graphmill):
    graph, feeds = single_op(
        "LpPool", 22, [np.float32([[[3, 4, 6, 8, -2]]])], kernel_shape=[2], strides=[2], ceil_mode=1
    )
    compare(graphmill.run(graph, feeds), [np.float32([[[5, 10, 2]]])])


@pytest.mark.parametrize("shape", [[2, 4, 5, 5], [None] * 4], ids=["known", "symbolic"])
def test_max_unpool_puts_each_maximum_of_an_odd_image_back(graphmill, shape):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("MaxPool", "x", "maxima places", **window),
        node("Identity", "places", "indices"),
        node("Shape", "x", "shape"),
        node("MaxUnpool", "maxima indices shape", "y", **window),
    ]
    x = floats(2, 4, 5, 5)
    maxima = x[..., :4, :4].reshape(2, 4, 2, 2, 2, 2).max((3, 5))
    found = graphmill.run(model(nodes, [declare("x", shape)]), {"x": x})
    compare(found, [x * np.isin(x, maxima)])


def test_max_roi_pool_rounds_regions_and_gives_zero_outside(graphmill):
    regions = np.float32([[1, 1.6, 0, 9.8, 6.2], [0, 40, 40, 50, 50]])
    graph, feeds = single_op("MaxRoiPool", 22, [X, regions], pooled_shape=[2, 1], spatial_scale=0.5)
    inside = X[1, :, :4, 1:6].reshape(4, 2, 1, -1).max(-1)
    compare(graphmill.run(graph, feeds), [np.stack([inside, np.zeros_like(inside)])])


@pytest.mark.parametrize(
    ("op", "states", "attributes"),
    [
        ("Adagrad", 1, {"decay_factor": 0.1, "epsilon": 0.01}),
        ("Adam", 2, {"alpha": 0.8, "beta": 0.7, "epsilon": 0.01, "norm_coefficient_post": 0.1}),
        ("Momentum", 1, {"alpha": 0.8, "beta": 0.7, "mode": "nesterov"}),
    ],
)
def test_optimiser_agrees_with_the_onnx_reference(graphmill, op, states, attributes):
    inputs = [np.float32(0.1), 3, *abs(floats(2 + states, 5))]
    graph, feeds = single_op(
        op, 26, inputs, " ".join("abc"[: 1 + states]), norm_coefficient=0.2, **attributes
    )
    graph.graph.node[0].domain = onnx.defs.AI_ONNX_PREVIEW_TRAINING_DOMAIN
    graph.opset_import.append(helper.make_opsetid(graph.graph.node[0].domain, 1))
    expected = [np.float32(value) for value in ReferenceEvaluator(graph).run(None, feeds)]
    compare(graphmill.run(graph, feeds), expected)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("TensorScatter", [X, floats(2, 4, 2, 6), [4, 1]], {}, "out of range"),
        ("ScatterElements", [X[0, 0], [[5]], floats(1, 1)], {}, "out of range"),
        ("RoiAlign", [X, REGIONS, [2, 0]], {}, "image 2 of 2"),
        ("RoiAlign", [X, REGIONS * np.float32(np.inf), [0, 0]], {}, "cannot reach"),
        ("Col2Im", [floats(2, 12, 11), [5, 4], [2, 2]], {}, "number of windows"),
        ("DeformConv", [X, floats(6, 4, 2, 2), floats(2, 8, 4, 4)], {}, "the offsets must be"),
    ],
)
def test_bad_positions_are_refused(graphmill, op, inputs, attributes, message):
    graph, feeds = single_op(op, 26, inputs, **attributes)
    assert message in graphmill.error("run", graph, *graphmill.feed(feeds))


def test_half_floats_and_einsum_reach_the_vector_product(graphmill):
    x, weights = floats(3, 4, 8).astype(np.float16), floats(4, 8, 5).astype(np.float16)
    nodes = [node("Einsum", "x w", "product", equation="bij,ijk->bk"), node("Relu", "product", "y")]
    graph = model(nodes, [declare("x", ["batch", 4, 8], np.float16)], weights={"w": weights})
    expected = np.maximum(np.einsum("bij,ijk->bk", np.float32(x), np.float32(weights)), 0)
    compare(graphmill.run(graph, {"x": x}), [np.float16(expected)], 1e-3)
    assert "gemm" in graphmill.text("explain", graph)
