"""Fast kernels give a zero the sign that the plain ones give it."""

import itertools

import numpy as np
import pytest

import graphmill as gm

ZEROS = np.float32(list(itertools.product([0.0, -0.0], repeat=6)))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reduction", ["min", "max"])
def test_the_first_of_two_zeros_is_the_extreme(reduction, axis):
    x = ZEROS if axis == 1 else ZEROS.T
    graph = gm.Graph()
    graph.output("y", graph.op("Reduce", graph.input("x", "float32", x.shape), [axis], reduction=reduction))
    y = graph.compile().run({"x": x})["y"]
    np.testing.assert_array_equal(np.signbit(y).ravel(), np.signbit(ZEROS[:, 0]))


SCALED = b"""gmir 1
%x = Input() {type=uint8[1, 2]}
%scale = Input() {type=float32[]}
%one = Constant() {value=float64[]{1}}
%w = Constant() {value=int8[2, 1]{1, 2}}
%x_zero = Constant() {value=uint8[]{0}}
%w_zero = Constant() {value=int8[]{0}}
%left = Dequantise(%x, %one, %x_zero)
%right = Dequantise(%w, %one, %w_zero)
%sums = MatMul(%left, %right)
%whole = Cast(%sums) {to=int32}
%real = Cast(%whole) {to=float32}
%w_scale = Constant() {value=float32[]{0.5}}
%both = Mul(%scale, %w_scale)
%y = Mul(%real, %both)
Output(%y) {name="y"}
"""


def test_an_integer_matmul_without_a_bias_adds_none():
    y = gm.load(SCALED).run({"x": np.uint8([[1, 1]]), "scale": np.float32(-0.0)})["y"]
    assert np.signbit(y).all()
