"""TensorFlow's arithmetic, comparisons, products and reductions."""

import itertools

import numpy as np
import tensorflow as tf

SPECIAL = np.array([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, np.inf, -np.inf, np.nan], np.float32)


def test_float_functions_agree(cases):
    names = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf
        IsNan Lgamma Log Log1p Neg Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh"""
    for name in names.split():
        for x in (cases.floats(3, 7), cases.floats(5, dtype=np.float64), SPECIAL):
            cases.op(name, x=x)
    cases.op("Digamma", x=cases.floats(40, low=-5, high=40, dtype=np.float64))
    cases.op("Log1p", x=np.float32(1e-12), tolerance=1e-20)
    cases.op("Sqrt", x=cases.floats(5, low=0, dtype=np.float16))
    cases.check()


def test_binary_arithmetic_broadcasts_and_rounds_alike(cases):
    shared = "Add AddV2 Sub Mul Div FloorDiv FloorMod Mod TruncateMod TruncateDiv Maximum Minimum"
    compared = "SquaredDifference Equal NotEqual Less LessEqual Greater GreaterEqual"
    for name in [*shared.split(), *compared.split()]:
        cases.op(name, x=cases.floats(4, 1, 3, low=-9, high=9), y=cases.floats(2, 3))
        for dtype in (np.int32, np.int64):
            cases.op(name, x=cases.integers(9, 1, dtype=dtype), y=np.array([-4, -1, 1, 3], dtype))
    for name in ("RealDiv", "DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py", "Pow", "Atan2"):
        cases.op(name, x=cases.floats(4, 3, low=0.1), y=cases.floats(3, low=0.1))
    for name in ("DivNoNan", "MulNoNan"):
        cases.op(name, x=SPECIAL, y=np.float32(0))
    for name in ("Xdivy", "Xlogy", "Xlog1py"):
        cases.op(name, x=np.float32(0), y=SPECIAL)
    cases.op("Atan2", y=SPECIAL[:, None], x=SPECIAL)
    cases.op("Pow", x=cases.integers(6), y=cases.integers(6, low=0, high=5))
    cases.op("FloorDiv", x=np.int32(-(2**31)), y=np.array([3, -3], np.int32))
    cases.op("ApproximateEqual", x=np.float32([1, 1.00001, 2]), y=np.float32([1.000001, 1.1, 2]))
    for name in ("Abs", "Neg", "Sign", "Square"):
        cases.op(name, x=cases.integers(8))
    for name in ("TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"):
        cases.op(name, y=cases.floats(6), dy=cases.floats(6))
    for count in (1, 3):
        cases.op("AddN", inputs=[cases.floats(2, 3) for _ in range(count)])
    cases.op("ClipByValue", t=cases.floats(9), clip_value_min=np.float32(-1), clip_value_max=np.float32(0.5))
    cases.check()


def test_bits_casts_and_strings_agree(cases):
    for dtype in (np.int8, np.uint16, np.int32, np.int64, np.uint64):
        x, y = (cases.integers(12, low=-(2**62), high=2**62, dtype=dtype) for _ in range(2))
        for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            cases.op(name, x=x, y=y)
        for name in ("LeftShift", "RightShift"):
            cases.op(name, x=x, y=cases.integers(12, low=-3, high=70, dtype=dtype))
        cases.op("Invert", x=x)
    for to in (tf.bool, tf.int32, tf.int64, tf.half, tf.float64):
        cases.op("Cast", x=cases.floats(9, low=-5, high=5), DstT=to)
    cases.op("Cast", x=cases.integers(9, high=999), DstT=tf.uint8)
    for to in (tf.uint8, tf.int32, tf.int64):
        cases.op("Bitcast", input=cases.floats(3, 2), type=to)
    for name in ("Equal", "NotEqual"):
        cases.op(name, x=np.array([["a"], ["bc"], [""]]), y=np.array(["", "bc", "b"]))
    truths = np.array([True, False])
    cases.op("LogicalAnd", x=truths[:, None], y=truths)
    cases.op("LogicalOr", x=truths[:, None], y=truths)
    cases.op("LogicalNot", x=truths)
    cases.check()


def test_select_chooses_rows_or_elements(shaped_cases):
    cases = shaped_cases
    for shape in ((), (3,), (3, 3, 3)):
        condition = np.asarray(cases.floats(*shape) > 0)
        cases.op("Select", condition=condition, x=cases.floats(3, 3, 3), y=cases.floats(3, 3, 3))
        cases.op("SelectV2", condition=condition, t=cases.integers(3, 1), e=cases.integers(3))
    cases.op("Select", condition=np.array([True, False]), x=np.array(["a", "b"]), y=np.array(["c", "d"]))
    cases.check()


def test_products_agree(shaped_cases):
    cases = shaped_cases
    for left, right in itertools.product((False, True), repeat=2):
        cases.op("MatMul", a=cases.floats(3, 3), b=cases.floats(3, 3), transpose_a=left, transpose_b=right)
        cases.op("BatchMatMul", x=cases.floats(2, 3, 3), y=cases.floats(2, 3, 3), adj_x=left, adj_y=right)
    cases.op("BatchMatMulV2", x=cases.floats(2, 1, 3, 4), y=cases.floats(5, 4, 2))
    x = cases.integers(2, 3, 4, low=-99, high=99, dtype=np.int8)
    cases.op("BatchMatMulV3", x=x, y=x, Tout=tf.int32, adj_y=True)
    cases.op("Einsum", inputs=[cases.floats(2, 3, 4), cases.floats(4, 5, 6)], equation="abc,cde->adbe")
    cases.op("Einsum", inputs=[cases.floats(2, 3)], equation="ab->b")
    if cases.declared != "nothing":
        cases.op("Einsum", inputs=[cases.floats(2, 3, 4), cases.floats(4, 5)], equation="...c,cd->...d")
    cases.check()


def test_reductions_and_scans_agree(shaped_cases):
    cases = shaped_cases
    for axis, keep in (([], False), (1, True), ([-1, 0], False), (np.int32([2]), False)):
        axis = axis if np.size(axis) else tf.constant([], tf.int32)
        for name in ("Sum", "Mean", "Prod", "Max", "Min"):
            for x in (cases.floats(2, 3, 4), cases.integers(2, 3, 4)):
                cases.op(name, input=x, axis=axis, keep_dims=keep)
        cases.op("EuclideanNorm", input=cases.floats(2, 3, 4), axis=axis, keep_dims=keep)
        for name in ("All", "Any"):
            cases.op(name, input=cases.floats(2, 3, 4) > 0, axis=axis, keep_dims=keep)
    for name in ("Sum", "Mean", "Prod", "Max", "Min"):
        cases.op(name, input=cases.floats(2, 0), axis=1)
    for name in ("ArgMax", "ArgMin"):
        cases.op(name, input=cases.integers(4, 9, low=0, high=3), dimension=-1)
        cases.op(name, input=cases.floats(4, 3), dimension=0, output_type=tf.int32)
    for name, exclusive, reverse in itertools.product(("Cumsum", "Cumprod"), (False, True), (False, True)):
        cases.op(name, x=cases.floats(3, 4, 2), axis=np.int32(-2), exclusive=exclusive, reverse=reverse)
    cases.op("TopKV2", input=cases.integers(3, 9, low=0, high=4), k=np.int32(4))
    predictions = np.float32([[1, 2, 2], [3, 2, 1], [3, np.nan, 1], [1, 2, 3], [1, 2, 3]])
    cases.op("InTopK", predictions=predictions, targets=np.int32([2, 1, 0, 3, -1]), k=1)
    cases.op("InTopKV2", predictions=predictions, targets=np.int32([0, 1, 0, 3, -1]), k=np.int32(2))
    cases.check()


def test_ranges_and_buckets_agree(cases):
    for bounds in (np.int32([3, 11, 3]), np.int64([5, -2, -2]), *np.float32([[0, 0.3, 0.1], [1, 0, -0.1]])):
        cases.op("Range", start=bounds[0], limit=bounds[1], delta=bounds[2])
    for count in (1, 2, 7):
        cases.op("LinSpace", start=np.float32(-1), stop=np.float32(0.3), num=np.int32(count))
    for dtype in (np.int32, np.float32):
        cases.op("Bucketize", input=cases.integers(4, 5, dtype=dtype), boundaries=[-3, 0, 0, 2.5])
    for weights in (cases.floats(20), cases.floats(0)):
        cases.op("Bincount", arr=cases.integers(20, low=0), size=np.int32(7), weights=weights)
    for name in ("LowerBound", "UpperBound"):
        cases.op(name, sorted_inputs=np.sort(cases.integers(2, 9)), values=cases.integers(2, 12))
    cases.check()


def test_fake_quantisation_agrees(cases):
    for bits, narrow in ((8, False), (5, True)):
        options = {"inputs": cases.floats(20, 3, low=-8, high=8), "num_bits": bits, "narrow_range": narrow}
        ranges = [(-6, 6), (0.5, 3), (-4, -1), (-1, 2.7)]
        variants = [("Args", *bounds) for bounds in ranges]
        variants += [("Vars", *np.float32(bounds)) for bounds in [*ranges, (0, 0)]]
        variants.append(("VarsPerChannel", cases.floats(3, high=0), cases.floats(3, low=0)))
        for variant, low, high in variants:
            name = f"FakeQuantWithMinMax{variant}"
            cases.op(name, min=low, max=high, **options)
            cases.op(f"{name}Gradient", gradients=cases.floats(20, 3), min=low, max=high, **options)
    cases.check()
