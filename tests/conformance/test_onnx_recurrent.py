"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from onnx_runtime_check import RANDOM, check, floats

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
SIZE = 5


def operands(op: str, directions: int = 1) -> list:
    # ONNX Runtime's reversed RNN alone gives no zeros for a sequence of no steps.
    lengths = [4, 2, 3 if op == "RNN" else 0, 1]
    rows = GATES[op] * SIZE
    weights = [floats(directions, rows, 3), floats(directions, rows, SIZE), floats(directions, 2 * rows)]
    extras = [floats(directions, 4, SIZE), floats(directions, 3 * SIZE)] if op == "LSTM" else []
    return [floats(4, 4, 3), *weights, np.int32(lengths), floats(directions, 4, SIZE), *extras]


def check_layer(graphmill, op: str, inputs: list, **options) -> None:
    check(graphmill, op, inputs, 3 if op == "LSTM" else 2, hidden_size=SIZE, **options)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_directions_with_all_operands(graphmill, op, attributes, direction):
    inputs = operands(op, 2 if direction == "bidirectional" else 1)
    check_layer(graphmill, op, inputs, fed=(0, 4, 5), direction=direction, **attributes)


@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_fed_weights_and_nothing_optional(graphmill, op, attributes):
    check_layer(graphmill, op, operands(op)[:3], fed=(0, 1, 2), opset=7, **attributes)


@pytest.mark.parametrize(("op", "attributes"), [*CELLS, ("LSTM", {"input_forget": 1})])
def test_clip(graphmill, op, attributes):
    check_layer(graphmill, op, operands(op), clip=0.4, **attributes)


@pytest.mark.parametrize(
    ("activations", "alphas", "betas"),
    [
        (["HardSigmoid", "LeakyRelu", "Relu"], [0.3, 0.1], [0.4]),
        (["Softsign", "ScaledTanh", "Affine"], [0.9, 0.5], [1.2, 0.1]),
        (["Softplus", "Elu", "ThresholdedRelu"], [0.7, 0.1], [0.0]),
    ],
)
def test_functions_take_their_parameters_in_order(graphmill, activations, alphas, betas):
    options = {"activations": activations, "activation_alpha": alphas, "activation_beta": betas}
    # Unbounded gates would overflow within a few steps.
    check_layer(graphmill, "LSTM", operands("LSTM"), clip=2.0, **options)


@pytest.mark.parametrize("columns", [(), (4 * SIZE,)])
def test_quantised_lstm_is_within_the_rounding_of_its_states(graphmill, columns):
    inputs = operands("LSTM", 2)
    inputs[1:3] = [RANDOM.integers(-60, 60, (2, depth, 4 * SIZE), np.int8) for depth in (3, SIZE)]
    for _ in range(2):
        inputs += [floats(2, *columns) / 500 + 0.01, np.zeros((2, *columns), np.int8)]
    options = {"hidden_size": SIZE, "direction": "bidirectional", "tolerance": 1e-2}
    check(graphmill, "com.microsoft.DynamicQuantizeLSTM", inputs, 3, **options)
