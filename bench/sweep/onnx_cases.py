"""The cases of ONNX's own ops, by family."""

from collections.abc import Iterator

import numpy as np

from sweep.case import (
    VOCABULARY,
    Case,
    Family,
    Size,
    booleans,
    boxes,
    distinct,
    fed,
    floats,
    integers,
    names,
    onnx,
    positive,
    typed,
    weights,
    words,
)

TYPE_CODES = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11}


def tokens(size: Size) -> tuple[int, int, int]:
    return size((1, 8, 64), (8, 128, 768))


def image(size: Size) -> tuple[int, int, int, int]:
    return size((1, 8, 8, 8), (1, 64, 112, 112))


def unary(size: Size) -> Iterator[Case]:
    shape = tokens(size)
    for op in names(
        """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf IsNaN
        LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tanh
        ThresholdedRelu"""
    ):
        yield onnx(op, floats(*shape))
    for op in ("Acos", "Asin", "Atanh", "Tan"):
        yield onnx(op, floats(*shape, low=-0.99, high=0.99))
    for op in ("Acosh", "Log", "Reciprocal", "Sqrt"):
        yield onnx(op, floats(*shape, low=1, high=50))
    for op in ("Exp", "Sqrt", "Tanh"):
        yield onnx(op, floats(*shape, low=0, dtype="float64"), note="float64")
    for op in ("Abs", "Neg", "BitwiseNot"):
        yield onnx(op, integers(*shape, low=-100, dtype="int32"), note="int32")
    yield onnx("Swish", floats(*shape)).but(opset=24)
    yield onnx("Gelu", floats(*shape), approximate="tanh", note="tanh")
    yield onnx("Not", booleans(*shape))
    yield onnx("Clip", floats(*shape), -1.0, 1.0)
    yield onnx("Clip", integers(*shape), 10, 50, note="int64")
    for pair in names(
        """float32:int32 float32:int64 float32:float16 float32:float64 float32:bool float16:float32
        float64:float32 int64:float32 int64:int32 int32:int64 uint8:float32 bool:float32"""
    ):
        source, target = pair.split(":")
        yield onnx("Cast", typed(source, *shape), to=TYPE_CODES[target], note=f"{source} to {target}")


def binary(size: Size) -> Iterator[Case]:
    shape = tokens(size)
    for ops, dtypes in {
        "Add Mul": "float32 float64 int32 int64",
        "Sub Div Max Min Equal Less": "float32 int64",
        "Greater GreaterOrEqual LessOrEqual": "float32",
        "And Or Xor": "bool",
        "BitwiseAnd BitwiseOr BitwiseXor": "int32",
        "Mod": "int64",
    }.items():
        for op in ops.split():
            for dtype in dtypes.split():
                yield onnx(op, typed(dtype, *shape), typed(dtype, *shape), note=dtype)
    x = floats(*shape)
    yield onnx("Add", x, weights(shape[-1]), note="bias")
    yield onnx("Mul", floats(*image(size)), floats(image(size)[1], 1, 1), note="by channel")
    yield onnx("Div", x, 8.0, note="scalar")
    yield onnx("Mod", x, positive(*shape), fmod=1, note="float32")
    yield onnx("Pow", x, 2.0, note="square")
    yield onnx("Pow", positive(*shape), x)
    yield onnx("PRelu", floats(*image(size)), weights(image(size)[1], 1, 1))
    shifts = integers(*shape, high=8, dtype="uint32")
    yield onnx("BitShift", typed("uint32", *shape), shifts, direction="LEFT")
    for op in ("Sum", "Mean"):
        yield onnx(op, x, x, x)
    for dtype in ("float32", "int64"):
        yield onnx("Where", booleans(*shape), typed(dtype, *shape), typed(dtype, *shape), note=dtype)


def reductions(size: Size) -> Iterator[Case]:
    shape = tokens(size)
    x, near_one = floats(*shape), floats(*shape, low=0.99, high=1.01)
    for note, axis in (("last", 2), ("middle", 1)):
        for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"):
            yield onnx(f"Reduce{kind}", x, [axis], note=note)
        for op in ("ReduceProd", "ReduceLogSum"):
            yield onnx(op, near_one, [axis], note=note)
        for op in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
            yield onnx(op, x, axis=axis, note=note)
        yield onnx("CumSum", x, axis, note=note)
    yield onnx("ReduceSum", near_one, note="all").but(tolerance=1e-3)
    for dtype in ("int64", "float64"):
        yield onnx("ReduceSum", typed(dtype, *shape), [2], note=dtype)
    yield onnx("ReduceMax", typed("int32", *shape), [2], note="int32")
    yield onnx("CumSum", integers(*shape), 2, note="int64")
    yield onnx("CumProd", near_one, 2).but(opset=26)
    yield onnx("TopK", floats(*size((1, 1000), (16, 50000))), [size(5, 50)]).but(outputs=2)
    yield onnx("TopK", floats(size(200, 100000)), [size(100, 2000)], note="many").but(outputs=2)


def normalisations(size: Size) -> Iterator[Case]:
    x, gain = floats(*tokens(size)), weights(tokens(size)[-1])
    yield onnx("LayerNormalization", x, gain, gain)
    yield onnx("RMSNormalization", x, gain)
    yield onnx("SimplifiedLayerNormalization", x, gain).but(opset=17)
    x, gain = floats(*image(size)), positive(image(size)[1]).constant
    yield onnx("BatchNormalization", x, gain, gain, gain, gain)
    yield onnx("InstanceNormalization", x, gain, gain)
    yield onnx("GroupNormalization", x, gain, gain, num_groups=4)
    yield onnx("MeanVarianceNormalization", x)
    yield onnx("LRN", x, size=5)
    rows, classes = size((8, 10), (512, 1000))
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield onnx(op, floats(rows, classes), integers(rows, high=classes))


def movement(size: Size) -> Iterator[Case]:
    batch, length, width = shape = tokens(size)
    x, picture = floats(*shape), floats(*image(size))
    for axis in (1, 2):
        yield onnx("Concat", x, x, axis=axis, note=f"axis {axis}")
    yield onnx("Split", x, axis=2, num_outputs=4).but(outputs=4)
    yield onnx("Slice", x, [0], [width // 2], [2])
    yield onnx("Slice", picture, [0, 0], [999, 999], [2, 3], [2, 2], note="step 2")
    yield onnx("Transpose", x, perm=[0, 2, 1], note="matrices")
    yield onnx("Transpose", floats(batch, length, width // 32, 32), perm=[0, 2, 1, 3], note="heads")
    yield onnx(
        "Transpose", typed("uint8", 1, *size((16, 16), (640, 640)), 3), perm=[0, 3, 1, 2], note="uint8"
    )
    yield onnx("Expand", floats(batch, length, 1), list(shape))
    yield onnx("Tile", floats(batch, length // 2, width // 2), [1, 2, 2])
    for mode in ("constant", "reflect", "edge"):
        yield onnx("Pad", picture, [0, 0, 1, 1, 0, 0, 1, 1], mode=mode, note=mode)
    yield onnx("CenterCropPad", picture, size([6, 6], [96, 96]), axes=[2, 3])
    yield onnx("DepthToSpace", picture, blocksize=2, mode="CRD")
    yield onnx("SpaceToDepth", picture, blocksize=2)
    yield onnx("Trilu", floats(batch, *size((16, 16), (256, 256))))
    lengths = integers(batch, low=1, high=length)
    yield onnx("ReverseSequence", x, lengths, batch_axis=0, time_axis=1)
    yield onnx("Reshape", x, [-1, width])
    yield onnx("ConstantOfShape", fed(shape))
    yield onnx("Range", fed(0), fed(size(128, 500000)), fed(1))
    yield onnx("EyeLike", floats(width, width))


def indexing(size: Size) -> Iterator[Case]:
    batch, length, width = shape = tokens(size)
    x, rows = floats(*shape), size(100, 5000)
    yield onnx("Gather", weights(rows, width), integers(batch, length, high=rows), note="rows")
    yield onnx("Gather", x, integers(width // 2, high=width), axis=2, note="last")
    yield onnx("GatherElements", x, integers(*shape, high=width), axis=2)
    yield onnx("GatherND", x, integers(batch, length, 1, high=length), batch_dims=1, note="rows")
    yield onnx("GatherND", floats(width, width), integers(length * width, 2, high=width), note="elements")
    places = distinct(length, rows).then(lambda values: values[:, None])
    yield onnx("ScatterND", floats(rows, 128), places, floats(length, 128))
    quarter = (batch, length, width // 4)
    yield onnx("ScatterElements", x, integers(*quarter, high=width), floats(*quarter), axis=2)
    yield onnx("ScatterElements", x, integers(*shape, high=length), x, axis=1, reduction="add", note="add")
    cache, new = floats(1, 8, length * 4, 64), floats(1, 8, 1, 64)
    yield onnx("TensorScatter", cache, new, fed([3])).but(opset=24)
    yield onnx("OneHot", integers(batch, length, high=width), width, [0.0, 1.0])
    yield onnx("NonZero", booleans(length, width, share=0.1))
    yield onnx("Compress", floats(length * 64, 16), booleans(length * 64), axis=0)
    yield onnx("Unique", integers(size(64, 100000), high=size(20, 5000))).but(outputs=4)


def products(size: Size) -> Iterator[Case]:
    rows, width = size((4, 64), (128, 768))
    x = floats(rows, width)
    yield onnx("MatMul", x, weights(width, width), note="weights")
    yield onnx("MatMul", floats(1, width), weights(width, width), note="one row")
    yield onnx("MatMul", floats(width, width), floats(width, 1), note="one column")
    yield onnx("MatMul", floats(12, rows, 64), floats(12, 64, rows), note="batched")
    for dtype in ("float64", "int32"):
        yield onnx("MatMul", typed(dtype, rows, 256), typed(dtype, 256, width), note=dtype)
    yield onnx("Gemm", x, weights(width, width), weights(width), transB=1)
    heads = floats(1, 12, rows, 64)
    yield onnx("Einsum", heads, heads, equation="bhid,bhjd->bhij")
    yield onnx("Det", floats(*size((4, 3, 3), (1000, 8, 8))))
    heads = floats(1, 8, size(8, 512), 64)
    yield onnx("Attention", heads, heads, heads)
    yield onnx("Attention", heads, heads, heads, is_causal=1, note="causal")
    table = weights(512, 32)
    yield onnx("RotaryEmbedding", heads, table, table, integers(1, size(8, 512), high=512))
    steps, batch, units = size((4, 1, 32), (50, 4, 128))
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        matrix, bias = weights(1, gates * units, units), weights(1, 2 * gates * units)
        yield onnx(op, floats(steps, batch, units), matrix, matrix, bias, hidden_size=units).but(outputs=2)


def windows(size: Size) -> Iterator[Case]:
    channels, side = size((8, 8), (64, 56))
    x, pads = floats(1, channels, side, side), [1, 1, 1, 1]
    filters, volume = weights(channels, channels, 3, 3), floats(1, 16, *size((4, 4, 4), (16, 28, 28)))
    yield onnx("Conv", x, filters, pads=pads, note="3x3")
    yield onnx("Conv", x, weights(channels, channels, 1, 1), note="1x1")
    yield onnx("Conv", x, weights(channels, 1, 3, 3), pads=pads, group=channels, note="depthwise")
    yield onnx("Conv", x, weights(channels, 4, 3, 3), pads=pads, group=channels // 4, note="groups")
    yield onnx("Conv", floats(1, 3, side * 4, side * 4), weights(32, 3, 3, 3), strides=[2, 2], note="stem")
    yield onnx("Conv", floats(1, channels, side * side), weights(channels, channels, 7), note="1-D")
    yield onnx("Conv", volume, weights(16, 16, 3, 3, 3), note="3-D")
    yield onnx("ConvTranspose", x, weights(channels, channels // 2, 4, 4), strides=[2, 2], pads=pads)
    yield onnx("DeformConv", x, filters, floats(1, 18, side, side), pads=pads)
    x = floats(*image(size))
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield onnx(op, x, kernel_shape=[3, 3], strides=[2, 2], pads=pads)
    for op in ("MaxPool", "AveragePool"):
        yield onnx(op, volume, kernel_shape=[2, 2, 2], strides=[2, 2, 2], note="3-D")
    yield onnx("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], note="indices").but(outputs=2)
    for op in ("GlobalAveragePool", "GlobalMaxPool"):
        yield onnx(op, x)
    yield onnx("GlobalLpPool", x).but(opset=21)
    count = channels * side * side
    places = distinct(count, count * 4).then(lambda values: np.sort(values).reshape(1, channels, side, side))
    yield onnx("MaxUnpool", floats(1, channels, side, side), places, kernel_shape=[2, 2], strides=[2, 2])
    yield onnx("Col2Im", floats(1, 16 * 9, side * side), [side, side], [3, 3], pads=pads)


def vision(size: Size) -> Iterator[Case]:
    channels, side = size((4, 8), (64, 64))
    x = floats(1, channels, side, side)
    for mode in ("nearest", "linear", "cubic"):
        yield onnx("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode=mode, note=mode)
    photo = floats(1, 3, side * 8, side * 8)
    yield onnx(
        "Resize", photo, None, None, [1, 3, side * 3, side * 3], mode="linear", antialias=1, note="down"
    )
    grid = floats(1, side * 2, side * 2, 2, low=-1.1, high=1.1)
    for mode in ("nearest", "linear", "cubic"):
        yield onnx("GridSample", x, grid, mode=mode, note=mode)
    yield onnx("GridSample", photo, floats(1, side * 4, side * 4, 2, low=-1, high=1), note="3 channels")
    yield onnx("AffineGrid", floats(2, 2, 3), [2, 3, side * 4, side * 4])
    count = size(2, 100)
    regions, features = boxes(count, side, side / 2), floats(1, channels * 4, side, side)
    pooled = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield onnx("RoiAlign", features, regions, integers(count, high=1)).but(attributes=pooled, opset=21)
    yield onnx(
        "MaxRoiPool", x, regions.then(lambda rows: np.pad(rows, [(0, 0), (1, 0)])), pooled_shape=[7, 7]
    ).but(opset=21)
    for note, (count, classes, least) in (
        ("", (size(50, 4000), 1, 0.0)),
        ("classes", (size(50, 8400), 80, 0.98)),
    ):
        corners, scores = (
            boxes(count, 640, 200).then(lambda rows: rows[None]),
            floats(1, classes, count, low=0, high=1),
        )
        yield onnx("NonMaxSuppression", corners, scores, [1000], [0.5], [least], note=note)


def signals(size: Size) -> Iterator[Case]:
    yield onnx("DFT", floats(size(1, 200), 512, 1), onesided=1)
    yield onnx("STFT", floats(1, size(800, 16000), 1), 160, positive(400).constant).but(tolerance=1e-3)
    for op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield onnx(op, fed(size(64, 4096)))


def random_numbers(size: Size) -> Iterator[Case]:
    shape = size((1, 64, 64), tokens(size))
    for case in (
        onnx("RandomUniform", shape=shape, seed=1.0),
        onnx("RandomNormal", shape=shape, seed=1.0),
        onnx("Bernoulli", floats(*shape, low=0, high=1), seed=1.0),
        onnx("Dropout", positive(*shape), 0.1, True, seed=1, note="training"),
        onnx("Multinomial", floats(64, size(10, 5000)), sample_size=16, seed=1.0),
    ):
        yield case.but(is_random=True, opset=21)


def strings(size: Size) -> Iterator[Case]:
    count = size(8, 5000)
    yield onnx("StringConcat", words(count), words(count))
    yield onnx("StringSplit", words(count, each=10)).but(outputs=2)
    yield onnx("StringNormalizer", words(count), case_change_action="LOWER", locale="C")
    yield onnx("RegexFullMatch", words(count), pattern=r"\w+[0-4]")
    pool = {"pool_strings": VOCABULARY, "ngram_counts": [0], "ngram_indexes": range(len(VOCABULARY))}
    grams = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    yield onnx("TfIdfVectorizer", words(size(1, 100), 50)).but(attributes=pool | grams)


def control_flow(size: Size) -> Iterator[Case]:
    trips = size(4, 500)
    x, rows = floats(256), floats(trips, 256)
    branch = "graph () => (float[256] z) {{ z = {}(b) }}"
    branches = f"then_branch = {branch.format('Neg')}, else_branch = {branch.format('Abs')}"
    yield onnx("If", fed(True), x).but(text=f"y0 = If <{branches}> (a)")
    body = (
        "body (int64 i, bool on, float[256] s) => (bool go, float[256] t) { go = Identity(on) t = Add(s, c) }"
    )
    yield onnx("Loop", fed(trips), fed(True), x).but(text=f"y0 = Loop <body = {body}> (a, b, c)")
    body = "body (float[256] s, float[256] x) => (float[256] t, float[256] z) { t = Add(s, x) z = Neg(t) }"
    yield onnx("Scan", x, rows).but(
        text=f"y0, y1 = Scan <body = {body}, num_scan_inputs = 1> (a, b)", outputs=2
    )
    split, join = "s = SplitToSequence(a)", "y0 = ConcatFromSequence <axis = 0> (t)"
    body = "body (float[1, 256] x) => (float[1, 256] z) { z = Neg(x) }"
    yield onnx("SequenceMap", rows).but(text=f"{split} t = SequenceMap <body = {body}> (s) {join}")
    edits = "r = SequenceAt(s, b) u = SequenceErase(s, b) t = SequenceInsert(u, r)"
    yield onnx("SequenceAt", rows, fed(2), note="and edits").but(text=f"{split} {edits} {join}")


FAMILIES: list[Family] = [
    unary,
    binary,
    reductions,
    normalisations,
    movement,
    indexing,
    products,
    windows,
    vision,
    signals,
    random_numbers,
    strings,
    control_flow,
]
