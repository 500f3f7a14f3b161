"""Converters, above all in the forms of early opsets, which ONNX's own suite hardly covers."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx_models import declare, floats, model, node, single_op

X = floats(2, 4, 3, 2)
VECTOR = floats(4)
PER_CHANNEL = VECTOR.reshape(4, 1, 1)
INTEGERS = np.array([[-5, 0, 3], [9, -2, 4]], np.int32)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standardise(x, rows):
    grouped = x.reshape(rows, -1)
    centred = grouped - grouped.mean(-1, keepdims=True)
    return (centred / np.sqrt(grouped.var(-1, keepdims=True) + np.float32(1e-5))).reshape(x.shape)


def check(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-6)


DOUBLED = X.repeat(2, 2).repeat(2, 3)
NUMPY_CASES = [
    ("Add", 1, [X, VECTOR], {"broadcast": 1, "axis": 1, "consumed_inputs": [0]}, X + PER_CHANNEL),
    ("Greater", 6, [X, VECTOR], {"broadcast": 1, "axis": 1}, np.greater(X, PER_CHANNEL)),
    ("Sub", 6, [X, VECTOR[:2]], {"broadcast": 1}, X - VECTOR[:2]),
    ("PRelu", 6, [X, VECTOR], {}, np.where(X < 0, X * PER_CHANNEL, X)),
    ("Cast", 1, [X], {"to": "INT32"}, X.astype(np.int32)),
    ("Mean", 8, [X, PER_CHANNEL, X], {}, (X + PER_CHANNEL + X) / 3),
    ("Relu", 14, [INTEGERS], {}, np.maximum(INTEGERS, 0)),
    ("Clip", 6, [X], {"max": 0.5}, np.minimum(X, 0.5)),
    ("Clip", 13, [INTEGERS, None, np.int32(3)], {}, np.minimum(INTEGERS, 3)),
    ("Clip", 13, [X, np.float32(1), np.float32(-1)], {}, np.full_like(X, -1)),
    ("Clip", 13, [np.float32([-np.inf, np.inf]), np.float32(0)], {}, np.float32([0, np.finfo("f4").max])),
    ("Clip", 13, [np.float16([-np.inf, np.inf])], {}, np.float16([-65504, 65504])),
    ("Clip", 13, [[-np.inf, np.inf], None, 1.0], {}, np.float64([np.finfo("f8").min, 1])),
    ("Shrink", 9, [INTEGERS], {"lambd": 2.5, "bias": 1.5}, np.int32([[-3, 0, 1], [7, 0, 2]])),
    ("Dropout", 6, [X], {"is_test": 1, "ratio": 0.3}, X),
    ("Reshape", 1, [X], {"shape": [0, -1]}, X.reshape(2, -1)),
    ("Unsqueeze", 1, [VECTOR], {"axes": [1, 2]}, PER_CHANNEL),
    ("Squeeze", 11, [PER_CHANNEL], {"axes": [-1]}, PER_CHANNEL[..., 0]),
    ("Squeeze", 13, [PER_CHANNEL, np.int64([])], {}, VECTOR),
    ("Concat", 1, [X, X], {}, np.concatenate([X, X], 1)),
    ("Slice", 1, [X], {"starts": [1], "ends": [-1], "axes": [1]}, X[:, 1:-1]),
    ("Slice", 13, [VECTOR, *np.int32([[2], [2**31 - 1], [0], [-1]])], {}, VECTOR[2::-1]),
    ("Slice", 13, [X, [1, 2], [2**63 - 1] * 2, [1, 2], [2, -1]], {}, X[:, 1::2, 2::-1]),
    ("Pad", 1, [VECTOR], {"paddings": [1, 2], "value": 7.0}, np.pad(VECTOR, (1, 2), constant_values=7)),
    ("Pad", 2, [VECTOR], {"pads": [2, 1], "mode": "reflect"}, np.pad(VECTOR, (2, 1), "reflect")),
    ("Tile", 1, [X, np.float32(3), np.float32(2)], {}, np.tile(X, (1, 1, 3, 1))),
    ("OneHot", 9, [[-1, 1], 2, np.int32([0, 5])], {}, np.int32([[0, 0], [0, 5]])),
    ("OneHot", 11, [[-1, 1], 2, np.int32([0, 5])], {}, np.int32([[0, 5], [0, 5]])),
    ("TopK", 1, [VECTOR], {"k": 2}, np.sort(VECTOR)[:1:-1]),
    ("Softmax", 11, [X], {}, softmax(X.reshape(2, -1)).reshape(X.shape)),
    ("LogSoftmax", 1, [X], {"axis": 2}, np.log(softmax(X.reshape(8, -1))).reshape(X.shape)),
    ("Hardmax", 11, [X], {}, np.equal(X, X.max((1, 2, 3), keepdims=True)).astype(np.float32)),
    ("ReduceSum", 11, [X], {"axes": [1, -1], "keepdims": 0}, X.sum((1, -1))),
    ("ReduceL2", 13, [np.int32([30000, 40000])], {}, np.int32([50000])),
    ("ReduceL2", 13, [np.float16([300, 400])], {}, np.float16([500])),
    ("ReduceSumSquare", 18, [X], {"noop_with_empty_axes": 1}, X * X),
    ("GlobalLpPool", 2, [X], {"p": 3}, np.cbrt((abs(X) ** 3).sum((2, 3), keepdims=True))),
    ("LpNormalization", 1, [np.float32([[0, 0], [-1, 3]])], {"p": 1}, np.float32([[0, 0], [-0.25, 0.75]])),
    ("Gemm", 6, [X[0, 0], X[0, 1], np.float32([np.nan])], {"transB": 1, "beta": 0.0}, X[0, 0] @ X[0, 1].T),
    ("Upsample", 1, [X], {"height_scale": 2.0, "width_scale": 2.0}, DOUBLED),
    ("Upsample", 7, [X], {"scales": [1.0, 1.0, 2.0, 2.0]}, DOUBLED),
    ("Resize", 10, [X, np.float32([1, 0.6, 1, 2])], {}, X[:, [0, 2]].repeat(2, 3)),
    ("Resize", 13, [VECTOR, None, np.float32([1.2])], {"mode": "linear"}, VECTOR),
    ("Resize", 13, [VECTOR[None], None, np.float32([2, 1.2])], {}, VECTOR[None, [0, 1, 2, 2]].repeat(2, 0)),
    ("Upsample", 9, [VECTOR, np.float32([1.2])], {}, VECTOR),
    (
        "MaxUnpool",
        22,
        [np.float32([[[1], [2]]]), [[[1], [3]]], [1, 2, 3]],
        {"kernel_shape": [2]},
        np.float32([[[0, 1, 0], [2, 0, 0]]]),
    ),
    ("Resize", 11, [X, np.float32([]), np.float32([]), DOUBLED.shape], {}, DOUBLED),
    (
        "BatchNormalization",
        7,
        [X, X[0], X[1], X[0], X[1] ** 2],
        {"spatial": 0, "epsilon": 1.0},
        (X - X[0]) / np.sqrt(X[1] ** 2 + 1) * X[0] + X[1],
    ),
    ("BatchNormalization", 9, [VECTOR, *np.float32([[2], [3], [1], [3]])], {"epsilon": 1.0}, VECTOR + 2),
    (
        "BatchNormalization",
        15,
        [VECTOR, *np.float32([[2], [3], [1], [3]])],
        {"training_mode": 1},
        standardise(VECTOR, 1) * 2 + 3,
    ),
    (
        "GroupNormalization",
        18,
        [X, np.float32([2, 3]), np.float32([0, 0])],
        {"num_groups": 2},
        standardise(X, 4) * np.float32([2, 2, 3, 3]).reshape(4, 1, 1),
    ),
]


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "expected"),
    NUMPY_CASES,
    ids=[f"{case[0]}-{case[1]}" for case in NUMPY_CASES],
)
def test_op_agrees_with_numpy(graphmill, op, opset, inputs, attributes, expected):
    check(graphmill.run(*single_op(op, opset, inputs, **attributes))["y"], expected)


REFERENCE_CASES = [
    *((op, [X], {}) for op in ("Elu", "Selu", "Mish", "Softsign", "ThresholdedRelu", "HardSwish", "Size")),
    ("Celu", [X], {"alpha": 2.0}),
    ("Swish", [X], {"alpha": 0.5}),
    ("IsInf", [np.float32([np.inf, -np.inf, np.nan, 1])], {"detect_positive": 0}),
    ("Shape", [X], {"start": -3, "end": 3}),
    ("EyeLike", [INTEGERS], {"k": 1, "dtype": TensorProto.DOUBLE}),
    ("Compress", [X, [True, False, True]], {"axis": 1}),
    ("DepthToSpace", [floats(2, 8, 3, 2)], {"blocksize": 2}),
    ("DepthToSpace", [floats(2, 8, 3, 2)], {"blocksize": 2, "mode": "CRD"}),
    ("SpaceToDepth", [floats(2, 3, 4, 6)], {"blocksize": 2}),
    ("Gemm", [floats(3, 2), floats(3, 4), VECTOR], {"transA": 1, "alpha": 0.5, "beta": 2.0}),
    ("Conv", [X, floats(6, 2, 2, 2)], {"group": 2, "auto_pad": "SAME_LOWER"}),
    ("ConvTranspose", [X, floats(4, 3, 2, 2)], {"strides": [2, 2], "output_padding": [1, 0]}),
    ("LpPool", [X], {"kernel_shape": [2, 2], "p": 3}),
    ("InstanceNormalization", [X, VECTOR, -VECTOR], {}),
    ("RMSNormalization", [X, floats(3, 2)], {"axis": -2}),
    ("MeanVarianceNormalization", [X], {}),
    ("Attention", [X, floats(2, 2, 5, 2), floats(2, 2, 5, 3)], {"is_causal": 1}),
    ("Attention", [X[0], X[1], X[1], np.tri(3, 2, dtype=bool)], {"q_num_heads": 2, "kv_num_heads": 2}),
]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"), REFERENCE_CASES, ids=[case[0] for case in REFERENCE_CASES]
)
def test_op_agrees_with_the_onnx_reference(graphmill, op, inputs, attributes):
    graph, feeds = single_op(op, 24, inputs, **attributes)
    check(graphmill.run(graph, feeds)["y"], ReferenceEvaluator(graph).run(None, feeds)[0])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ba", [(2, 3)]),
        ("abc->ca", [(2, 3, 4)]),
        ("i,i", [(3,), (3,)]),
        ("i, j -> ji", [(3,), (2,)]),
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("abcd,cde->abe", [(2, 3, 4, 5), (4, 5, 2)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->l", [(2, 3), (3, 4), (4, 5)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,ij->", [(1, 3), (3, 1)]),
        ("bij,bij->b", [(1, 2, 1), (4, 2, 3)]),
    ],
)
def test_einsum_agrees_with_numpy(graphmill, equation, shapes):
    inputs = [floats(*shape) for shape in shapes]
    found = graphmill.run(*single_op("Einsum", 12, inputs, equation=equation))["y"]
    check(found, np.einsum(equation, *inputs))


def test_einsum_pairs_summed_letters_whose_sizes_only_the_run_knows(graphmill):
    inputs = [declare(name, [None, None]) for name in "ab"]
    graph = model([node("Einsum", "a b", "y", equation="ij,ij->")], inputs)
    for a, b in [(floats(2, 3), floats(2, 3)), (floats(1, 3), floats(3, 1))]:
        check(graphmill.run(graph, {"a": a, "b": b})["y"], (a * b).sum())
    crossed = graphmill.feed({"a": floats(2, 3), "b": floats(3, 2)})
    assert "do not broadcast" in graphmill.error("run", graph, *crossed)


def test_clip_keeps_float64_bounds_exact(graphmill):
    found = graphmill.run(*single_op("Clip", 13, [[0.0, 1.0], 0.1, 0.3]))["y"]
    assert found.tolist() == [0.1, 0.3]


@pytest.mark.parametrize(("axes", "expected"), [([], VECTOR), ([2], VECTOR[:, None])])
def test_squeeze_takes_fed_axes_that_are_empty_for_none(graphmill, axes, expected):
    inputs = [declare("x", [4, 1, 1]), declare("axes", ["n"], np.int64)]
    graph = model([node("Squeeze", "x axes", "y")], inputs)
    check(graphmill.run(graph, {"x": PER_CHANNEL, "axes": np.int64(axes)})["y"], expected)


@pytest.mark.parametrize(
    ("end", "step", "expected"),
    [(2**63 - 1, -1, VECTOR[2::-1]), (2**63 - 1, 1, VECTOR[2:]), (9, -1, VECTOR[:0])],
)
def test_a_fed_end_of_a_slice_may_be_open_in_either_direction(graphmill, end, step, expected):
    inputs = [declare(name, [1], np.int64) for name in ("end", "step")]
    weights = {"x": VECTOR, "start": np.array([2])}
    graph = model([node("Slice", "x start end _ step", "y")], inputs, weights=weights)
    check(graphmill.run(graph, {"end": np.array([end]), "step": np.array([step])})["y"], expected)


@pytest.mark.parametrize("mode", [[], ["--reference"]], ids=["optimised", "reference"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 25), (np.float64, 45)])
def test_log_softmax_keeps_a_log_probability_near_zero(graphmill, mode, axis, dtype, gap):
    x = (np.eye(21, dtype=dtype) - 1) * gap
    found = graphmill.run(*single_op("LogSoftmax", 13, [x], axis=axis), *mode)["y"]
    np.testing.assert_allclose(found, x - 20 * np.exp(-gap), rtol=1e-5)


def test_early_split_takes_its_sizes_from_an_attribute(graphmill):
    found = graphmill.run(*single_op("Split", 2, [X], "a b", axis=1, split=[1, 3]))
    check(found["a"], X[:, :1])
    check(found["b"], X[:, 1:])


def test_layer_normalization_gives_its_statistics(graphmill):
    graph, feeds = single_op("LayerNormalization", 17, [X, floats(3, 2)], "y mean scale", axis=2)
    expected = ReferenceEvaluator(graph).run(None, feeds)
    for found, wanted in zip(graphmill.run(graph, feeds).values(), expected, strict=True):
        check(found, wanted)


def test_global_pooling_needs_no_rank(graphmill):
    nodes = [node("Squeeze", "x", "image"), node("GlobalMaxPool", "image", "y")]
    found = graphmill.run(model(nodes, [declare("x", [None] * 5)]), {"x": X[None]})["y"]
    check(found, X.max((2, 3), keepdims=True))


def test_an_unsupported_output_may_stay_unused(graphmill):
    graph, feeds = single_op("Abs", 13, [X], "y extra")
    check(graphmill.run(graph, feeds, "--fetch", "y")["y"], abs(X))
    assert "output 1 ('extra') is not supported" in graphmill.error("run", graph, *graphmill.feed(feeds))


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "message"),
    [
        ("Relu", 14, [X], {"slope": 2.0}, "attribute 'slope' is not supported"),
        ("Relu", 14, [X, X], {}, "input 1 ('w0') is not supported"),
        ("Add", 14, [X], {}, "input 1 is missing"),
        ("Concat", 13, [X, X], {}, "attribute 'axis' is missing"),
        ("Concat", 13, [X, X], {"axis": "last"}, "attribute 'axis' must be an integer"),
        ("Cast", 19, [X], {"to": TensorProto.COMPLEX128}, "type complex128 is not supported"),
        ("Conv", 11, [X, floats(1, 4, 2, 2)], {"kernel_shape": [3, 3]}, "kernel_shape is [3, 3]"),
        ("Gemm", 13, [floats(1, 2), floats(2, 2), floats(3, 2)], {}, "C"),
        ("Einsum", 12, [floats(2, 2)], {"equation": "ij->ii"}, "repeats a letter"),
        ("Einsum", 12, [X], {"equation": "ij"}, "does not suit"),
        ("Einsum", 12, [floats(2, 3), floats(3, 2)], {"equation": "ij,ij->"}, "size of a summed letter"),
        ("DepthToSpace", 13, [X], {"blocksize": 0}, "blocksize 0"),
    ],
)
def test_what_is_invalid_or_not_implemented_is_refused(graphmill, op, opset, inputs, attributes, message):
    graph, feeds = single_op(op, opset, inputs, **attributes)
    assert message in graphmill.error("run", graph, *graphmill.feed(feeds)).split(f"node 'only' ({op}): ")[1]
