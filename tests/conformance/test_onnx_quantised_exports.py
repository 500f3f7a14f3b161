"""Small networks, quantised by ONNX Runtime's own tools and compared with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

# The average is over an odd count, since exact halves would fall either way by the order of the sum.
NETWORK = """
<ir_version: 9, opset_import: ["": 21]>
network (float[batch, 3, 12, 12] x) => (float[batch, 10] y) {
    stem = Conv<pads = [1, 1, 1, 1]>(x, stem_weights, stem_bias)
    positive = Relu(stem)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(positive)
    spread = Conv<group = 16, pads = [1, 1, 1, 1]>(pooled, depthwise_weights)
    leaky = LeakyRelu(spread)
    mixed = Conv(leaky, pointwise_weights)
    sum = Add(mixed, pooled)
    gate = Sigmoid(sum)
    gated = Mul(sum, gate)
    both = Concat<axis = 1>(gated, pooled)
    smooth = AveragePool<kernel_shape = [3, 3]>(both)
    mean = GlobalAveragePool(smooth)
    row = Flatten(mean)
    hidden = MatMul(row, hidden_weights)
    logits = Gemm<transB = 1>(hidden, last_weights, last_bias)
    y = Softmax(logits)
}
"""
SHAPES = {
    "stem_weights": (16, 3, 3, 3),
    "stem_bias": (16,),
    "depthwise_weights": (16, 1, 3, 3),
    "pointwise_weights": (16, 16, 1, 1),
    "hidden_weights": (32, 24),
    "last_weights": (10, 24),
    "last_bias": (10,),
}
FEEDS = {"x": np.random.default_rng(0).standard_normal((4, 3, 12, 12), np.float32)}


class Reader(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.samples = iter([FEEDS])

    def get_next(self) -> dict | None:
        return next(self.samples, None)


@pytest.fixture
def network() -> onnx.ModelProto:
    model = onnx.parser.parse_model(NETWORK)
    random = np.random.default_rng(1)
    for name, shape in SHAPES.items():
        values = random.standard_normal(shape, np.float32) / 5
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def check(graphmill, path, kernels: set[str], full_range=True) -> None:
    """The probabilities have 255 levels, and a tie that falls the other way may move one to the next."""
    options = onnxruntime.SessionOptions()
    # Without VNNI, ONNX Runtime's fast products saturate on weights that use all eight bits.
    options.add_session_config_entry("session.x64quantprecision", str(int(full_range)))
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, FEEDS)
    for flags in ([], ["--reference"]):
        np.testing.assert_allclose(graphmill.run(path, FEEDS, *flags)["y"], expected, atol=1.01 / 255)
    optimised = graphmill.text("opt", path)
    assert {kernel for kernel in kernels if f"= {kernel}(" in optimised} == kernels


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("activations", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_static_quantisation(graphmill, network, tmp_path, form, activations, per_channel):
    path = tmp_path / "static.onnx"
    # ONNX Runtime's exact products do not cover every op of the operator form.
    full_range = form == QuantFormat.QDQ
    choices = {"per_channel": per_channel, "activation_type": activations, "reduce_range": not full_range}
    quantization.quantize_static(network, path, Reader(), form, **choices)
    check(graphmill, path, {"IntegerConv", "IntegerDense"}, full_range)


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_quantisation(graphmill, network, tmp_path, weights):
    path = tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(network, path, weight_type=weights)
    check(graphmill, path, {"IntegerConv", "IntegerDense"})
