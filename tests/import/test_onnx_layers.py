"""Ops of com.microsoft and recurrent layers, against NumPy or the standard's ops."""

import math

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_models import declare, floats, node, single_op
from onnx_models import model as model_of


def microsoft_op(op: str, inputs: list, outputs: str = "y", **attributes) -> tuple[onnx.ModelProto, dict]:
    model, feeds = single_op(op, 17, inputs, outputs, domain="com.microsoft", **attributes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feeds


def assert_close(found: np.ndarray, wanted: np.ndarray) -> None:
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_bias_split_gelu_gates_the_first_half_by_the_second(graphmill):
    x, bias = floats(2, 3, 8), floats(8)
    value, gate = np.split(x + bias, 2, -1)
    wanted = value * gate * (1 + np.vectorize(math.erf)(gate / math.sqrt(2))) / 2
    assert_close(graphmill.run(*microsoft_op("BiasSplitGelu", [x, bias]))["y"], wanted)


def test_bias_add_adds_the_skip_too(graphmill):
    x, bias = floats(2, 3, 8), floats(8)
    assert_close(graphmill.run(*microsoft_op("BiasAdd", [x, bias, x]))["y"], 2 * x + bias)


def test_group_norm_is_channels_last_and_may_end_in_silu(graphmill):
    x, (scale, shift) = floats(2, 3, 5, 6), floats(2, 6)
    groups = x.reshape(2, 15, 2, 3)
    centred = groups - groups.mean((1, 3), keepdims=True)
    y = (centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(x.shape) * scale + shift
    found = graphmill.run(*microsoft_op("GroupNorm", [x, scale, shift], groups=2, activation=1))
    assert_close(found["y"], y / (1 + np.exp(-y)))


def test_grouped_attention_over_a_cache_is_the_standard_causal_attention(graphmill):
    operands, caches = [floats(1, 2, 16), *floats(2, 1, 2, 8)], floats(2, 1, 2, 3, 4)
    heads = {"kv_num_heads": 2}
    standard = single_op(
        "Attention", 23, [*operands, None, *caches], "y k v", q_num_heads=4, is_causal=1, **heads
    )
    inputs = [*operands, *caches, np.int32([4]), np.int32(5)]
    found = graphmill.run(*microsoft_op("GroupQueryAttention", inputs, "y k v", num_heads=4, **heads))
    for name, wanted in graphmill.run(*standard).items():
        assert_close(found[name], wanted)


def test_attention_reaches_the_fused_kernel(graphmill):
    model, _ = microsoft_op("Attention", [floats(2, 3, 8), floats(8, 24), floats(24)], num_heads=2)
    assert "fuse-attention" in graphmill.text("explain", model)


def test_attention_refuses_keys_of_unknown_rank(graphmill):
    inputs = [declare("q", [1, 2, 3, 4]), declare("k", None)]
    graph = model_of([node("Attention", "q k k", "y")], inputs, opset=23)
    assert "the rank of 'k' must be known" in graphmill.error("explain", graph)


def test_attention_refuses_a_shared_cache(graphmill):
    inputs = [floats(2, 3, 8), floats(8, 24)]
    model, _ = microsoft_op("Attention", inputs, num_heads=2, past_present_share_buffer=1)
    assert "past_present_share_buffer is not supported" in graphmill.error("explain", model)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_match_the_reference_in_both_layouts(graphmill, op, gates, layout):
    inputs = [floats(3, 2, 4), floats(1, gates * 5, 4), floats(1, gates * 5, 5), floats(1, gates * 10)]
    inputs += [None, floats(1, 2, 5)]
    model, feeds = single_op(op, 17, inputs, "y h", hidden_size=5)
    y, h = ReferenceEvaluator(model).run(None, feeds)
    if layout == 1:
        inputs[0], inputs[5] = (inputs[index].swapaxes(0, 1).copy() for index in (0, 5))
        y, h = y.transpose(2, 0, 1, 3), h.swapaxes(0, 1)
    found = graphmill.run(*single_op(op, 17, inputs, "y h", hidden_size=5, layout=layout))
    assert_close(found["y"], y)
    assert_close(found["h"], h)
