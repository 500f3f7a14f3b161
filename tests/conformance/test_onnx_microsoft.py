"""The float ops of com.microsoft against ONNX Runtime."""

import numpy as np
import onnx_runtime_check
import pytest
from onnx_runtime_check import RANDOM, floats

PADDING = np.int32([[1, 1, 1], [1, 1, 0]])


def check(graphmill, op: str, *arguments, **options) -> None:
    onnx_runtime_check.check(graphmill, f"com.microsoft.{op}", *arguments, **options)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("Gelu", [(2, 9)], {}),
        ("BiasGelu", [(2, 9), (9,)], {}),
        ("FastGelu", [(2, 9), (9,)], {}),
        ("QuickGelu", [(2, 9)], {}),
        ("FusedMatMul", [(2, 4, 3), (5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [(3, 2, 4), (5, 2, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ("FusedGemm", [(2, 4), (4, 5), (5,)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
        ("FusedConv", [(1, 2, 4, 4), (3, 2, 3, 3), (3,), (1, 3, 2, 2)], {"activation": "Relu"}),
        ("FusedConv", [(1, 2, 4, 4), (3, 2, 1, 1)], {"activation": "Clip", "activation_params": [0.0, 0.5]}),
    ],
)
def test_fused_ops(graphmill, op, shapes, attributes):
    check(graphmill, op, [floats(*shape) for shape in shapes], **attributes)


@pytest.mark.parametrize(("op", "vectors"), [("SkipLayer", 3), ("SkipLayer", 1), ("SkipSimplifiedLayer", 2)])
def test_skip_normalisations_also_give_the_sum(graphmill, op, vectors):
    inputs = [floats(2, 3, 8), floats(2, 3, 8), *floats(vectors, 8)]
    check(graphmill, f"{op}Normalization", inputs, ["y", "", "", "sum"], fed=(0, 1), epsilon=0.1)


def test_simplified_layer_normalisation(graphmill):
    onnx_runtime_check.check(
        graphmill, "SimplifiedLayerNormalization", [floats(2, 8), floats(8)], epsilon=0.1
    )


@pytest.mark.parametrize("extras", [[], [PADDING], [PADDING, np.int32([[2, 0, 1]])]])
def test_embeddings(graphmill, extras):
    tables = [floats(7, 8), floats(4, 8), floats(2, 8), *floats(2, 8)]
    inputs = [RANDOM.integers(0, 7, (2, 3), np.int32), PADDING, *tables, *extras]
    check(graphmill, "EmbedLayerNormalization", inputs, 3, fed=(0, 1, 7))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(
    "mask", [None, np.int32([3, 2]), np.int32([2, 3, 0, 1]), PADDING, np.int32([np.tri(3), np.eye(3)])]
)
def test_attention_with_each_kind_of_mask(graphmill, mask, causal):
    inputs = [floats(2, 3, 6), floats(6, 24), floats(24), mask]
    check(graphmill, "Attention", inputs, fed=(0, 3), num_heads=2, unidirectional=causal)


def test_attention_with_a_cache_and_a_bias(graphmill):
    inputs = [floats(2, 3, 6), floats(6, 24), floats(24), None, floats(2, 2, 2, 4, 4)]
    check(graphmill, "Attention", inputs, 2, fed=(0, 4), num_heads=2, unidirectional=1, scale=0.3)
    inputs = [floats(2, 3, 6), floats(6, 20), floats(20), PADDING, None, floats(1, 2, 3, 3)]
    check(graphmill, "Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4], mask_filter_value=-2.0)


def test_quantised_attention(graphmill):
    levels = [RANDOM.integers(0, 255, (2, 3, 8), np.uint8), RANDOM.integers(-60, 60, (8, 24), np.int8)]
    scales = [np.float32(0.01), np.float32(0.01)]
    check(
        graphmill,
        "QAttention",
        [*levels, floats(24), *scales, PADDING, np.uint8(120), np.int8(0)],
        num_heads=2,
    )


@pytest.mark.parametrize("mask", [None, PADDING, np.int32([3, 1])])
def test_multi_head_attention_across_sequences(graphmill, mask):
    inputs = [floats(2, 5, 8), floats(2, 3, 8), floats(2, 3, 4), floats(20), mask, floats(2, 1, 5, 3)]
    check(graphmill, "MultiHeadAttention", inputs, fed=(0, 1, 2, 4), num_heads=2)


def test_multi_head_attention_with_caches(graphmill):
    inputs = [*floats(3, 2, 3, 8), floats(24), None, None, *floats(2, 2, 2, 5, 4)]
    check(graphmill, "MultiHeadAttention", inputs, 3, fed=range(8), num_heads=2, unidirectional=1)
    check(graphmill, "MultiHeadAttention", [floats(2, 1, 8), *floats(2, 2, 2, 5, 4), floats(24)], num_heads=2)


@pytest.mark.parametrize(("queries", "keys", "past"), [(1, 5, 0), (2, 5, 0), (5, 2, 0), (1, 3, 2), (3, 4, 2)])
def test_unidirectional_attention_across_sequences(graphmill, queries, keys, past):
    inputs = [floats(2, queries, 8), *floats(2, 2, keys, 8)]
    inputs += [None, None, None, *floats(2, 2, 2, past, 4)] if past else []
    check(graphmill, "MultiHeadAttention", inputs, 3 if past else 1, range(8), num_heads=2, unidirectional=1)


@pytest.mark.parametrize("filler", [-10000.0, float(np.finfo(np.float32).min), -np.inf])
def test_unidirectional_attention_with_padding_on_the_left(graphmill, filler):
    inputs = [*floats(3, 2, 3, 8), None, PADDING[:, ::-1].copy()]
    options = {"num_heads": 2, "unidirectional": 1, "mask_filter_value": filler}
    check(graphmill, "MultiHeadAttention", inputs, fed=(0, 4), **options)


@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((2, 3, 8), [[0, 1, 2], [5, 3, 1]], {}),
        ((2, 2, 3, 4), [2], {"interleaved": 1}),
        ((2, 3, 16), [1], {"num_heads": 2, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(graphmill, shape, positions, attributes):
    inputs = [floats(*shape), np.int64(positions), *floats(2, 6, 2)]
    check(graphmill, "RotaryEmbedding", inputs, fed=(0, 1), **attributes)


def grouped_operands(length: int, pasts: list[int], room: int) -> list:
    """For four heads of 16 and two of keys. The caches are zero beyond their lengths."""
    batch = len(pasts)
    caches = floats(2, batch, 2, room, 16) * (np.arange(room) < np.c_[pasts])[:, None, :, None]
    lengths = [np.int32(pasts) + length - 1, np.int32(max(pasts) + length)]
    return [floats(batch, length, 64), *floats(2, batch, length, 32), *caches, *lengths]


@pytest.mark.parametrize(("length", "pasts", "room"), [(4, [0, 0], 0), (1, [5, 3], 5), (3, [2], 8)])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "local_window_size": 2, "scale": 0.5},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 0.5, "smooth_softmax": 1},
    ],
)
def test_grouped_attention(graphmill, length, pasts, room, attributes):
    tables = floats(2, 9, 8) if "do_rotary" in attributes else []
    inputs = [*grouped_operands(length, pasts, room), *tables]
    check(
        graphmill, "GroupQueryAttention", inputs, 3, fed=range(7), num_heads=4, kv_num_heads=2, **attributes
    )


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 2}])
def test_grouped_attention_of_a_prompt_that_is_padded_on_the_right(graphmill, attributes):
    inputs = [floats(2, 5, 32), *floats(2, 2, 5, 16), None, None, np.int32([4, 2]), np.int32(5)]
    results = ["y", "keys", "values"]
    check(
        graphmill, "GroupQueryAttention", inputs, results, range(7), num_heads=2, kv_num_heads=1, **attributes
    )


def test_grouped_attention_packed_with_positions_a_bias_and_sinks(graphmill):
    inputs = [floats(1, 2, 160), None, None, *floats(2, 1, 2, 3, 16), np.int32([4]), np.int32(5)]
    inputs += [*floats(2, 9, 8), np.int64([[7, 2]]), floats(1, 6, 2, 5), floats(6)]
    check(
        graphmill, "GroupQueryAttention", inputs, 3, fed=(0, 3, 4), num_heads=6, kv_num_heads=2, do_rotary=1
    )
