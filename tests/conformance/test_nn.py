"""Convolution, pooling, normalisation, activations, losses and recurrent cells."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
PADDINGS = [{"padding": "SAME"}, {"padding": "VALID"}, EXPLICIT]


def add_with_gradients(cases, op: str, **arguments) -> None:
    """The op, and the ops that TensorFlow builds for the gradients of its first output."""
    output = tf.nest.flatten(cases.op(op, **arguments))[0]
    weights = tf.sin(tf.cast(tf.reshape(tf.range(tf.size(output)), tf.shape(output)), output.dtype))
    inputs = [tensor for tensor in output.op.inputs if tensor.dtype.is_floating]
    gradients = tf.gradients(output, inputs, weights)
    cases.add(f"gradients of {output.name}", [one for one in gradients if one is not None], 1e-4)


def test_convolutions_and_their_gradients(shaped_cases):
    cases = shaped_cases
    for padding, stride in itertools.product(PADDINGS, [1, 2, 4]):
        window = {"input": cases.floats(2, 9, 8, 4), "strides": [1, stride, stride, 1], **padding}
        add_with_gradients(cases, "Conv2D", filter=cases.floats(3, 2, 4, 5), **window)
        add_with_gradients(
            cases, "DepthwiseConv2dNative", filter=tf.constant(cases.floats(3, 2, 4, 2)), **window
        )
    for padding in ["SAME", "VALID"]:
        volume = {"input": cases.floats(2, 5, 6, 7, 2), "filter": cases.floats(2, 3, 2, 2, 3)}
        add_with_gradients(cases, "Conv3D", **volume, strides=[1, 1, 2, 3, 1], padding=padding)
    cases.check()


def test_groups_and_dilations(cases):
    for padding in PADDINGS:
        window = {"input": cases.floats(2, 9, 8, 4), "strides": [1, 1, 1, 1], **padding}
        cases.op("Conv2D", filter=cases.floats(3, 2, 2, 6), **window)
        cases.op("Conv", filter=cases.floats(3, 2, 4, 6), **window)
        cases.op("Conv2D", filter=cases.floats(3, 2, 4, 5), dilations=[1, 2, 3, 1], **window)
    transposed = {"filter": cases.floats(3, 3, 2, 4), "out_backprop": cases.floats(1, 3, 4, 4)}
    cases.op("Conv2DBackpropInput", input_sizes=[6, 7], **transposed, strides=[1, 2, 2, 1], padding="SAME")
    cases.check()


def test_pooling_and_its_gradients(shaped_cases):
    cases = shaped_cases
    for padding in ["SAME", "VALID"]:
        image, volume = cases.floats(2, 7, 8, 3), cases.floats(2, 5, 6, 7, 2)
        flat = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "padding": padding}
        deep = {"ksize": [1, 2, 3, 3, 1], "strides": [1, 1, 2, 2, 1], "padding": padding}
        add_with_gradients(cases, "MaxPool", input=image, **flat)
        add_with_gradients(cases, "MaxPool", input=np.round(image), **flat)
        add_with_gradients(cases, "MaxPoolV2", input=image, **flat)
        add_with_gradients(cases, "AvgPool", value=image, **flat)
        add_with_gradients(cases, "MaxPool3D", input=volume, **deep)
        add_with_gradients(cases, "AvgPool3D", input=volume, **deep)
        cases.op("MaxPool", input=cases.integers(2, 7, 8, 3), **flat)
    cases.op("MaxPool", input=image, ksize=[1, 3, 3, 1], strides=[1, 2, 1, 1], **EXPLICIT)
    cases.check()


def check_alike(cases, pairs, inputs) -> None:
    """For what TensorFlow's kernels for a CPU lack. Graphmill computes the first of each pair, with its
    gradients, and TensorFlow the second."""
    ours, theirs = [], []
    for pair in pairs:
        for names, y in zip((ours, theirs), pair, strict=True):
            names += [tensor.name for tensor in [y, *tf.gradients(tf.sin(y), inputs)] if tensor is not None]
    wanted = cases.run_tensorflow(theirs)
    model, *flags = cases.arguments(ours)
    for mode in [[], ["--reference"]]:
        found = cases.graphmill.run(model, {}, *flags, *mode)
        for our_name, their_name in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(found[our_name], wanted[their_name], rtol=1e-4, atol=1e-4)


def test_channels_first_is_channels_last_transposed(cases):
    x, weights = cases.feed(cases.floats(2, 7, 8, 3)), cases.feed(cases.floats(3, 2, 3, 2))
    layers = [
        lambda x, layout: tf.nn.conv2d(x, weights, [2, 3], "SAME", layout),
        lambda x, layout: tf.nn.max_pool2d(x, [3, 2], [2, 3], "SAME", layout),
        lambda x, layout: tf.nn.avg_pool2d(x, [3, 2], [2, 3], "VALID", layout),
    ]
    moved = tf.transpose(x, [0, 3, 1, 2])
    pairs = [(tf.transpose(layer(moved, "NCHW"), [0, 2, 3, 1]), layer(x, "NHWC")) for layer in layers]
    check_alike(cases, pairs, [x, weights])


def test_dilated_gradients_are_those_of_a_convolution_between_reorderings(cases):
    x, weights = cases.feed(cases.floats(2, 7, 8, 3)), cases.feed(cases.floats(3, 2, 3, 2))
    pairs = [
        (tf.nn.conv2d(x, weights, 1, padding, dilations=3), tf.nn.atrous_conv2d(x, weights, 3, padding))
        for padding in ["SAME", "VALID"]
    ]
    check_alike(cases, pairs, [x, weights])


def test_biases_and_norms(shaped_cases):
    cases = shaped_cases
    for layout in ["NHWC", "NCHW"]:
        for shape in [(2, 3, 3), (2, 3, 4, 3), (2, 3, 1, 2, 3)]:
            add_with_gradients(
                cases, "BiasAdd", value=cases.floats(*shape), bias=cases.floats(3), data_format=layout
            )
        for version, training, factor in [
            ("", False, 1),
            ("V2", True, 1),
            ("V3", False, 1),
            ("V3", True, 0.1),
        ]:
            operands = {name: cases.floats(3, low=0.5) for name in ["scale", "offset", "mean", "variance"]}
            settings = {"data_format": layout, "is_training": training, "exponential_avg_factor": factor}
            outputs = cases.build(
                f"FusedBatchNorm{version}", x=cases.floats(2, 3, 4, 3), **operands, **settings
            )
            cases.add(f"FusedBatchNorm{version} {settings}", outputs[:3])
            if cases.declared != "nothing":
                gradients = tf.gradients(tf.sin(outputs[0]), list(outputs[0].op.inputs[:3]))
                cases.add(f"gradients of FusedBatchNorm{version} {settings}", gradients, 1e-4)
    cases.op("LRN", input=cases.floats(2, 3, 2, 13))
    cases.op("LRN", input=cases.floats(2, 3, 2, 7), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75)
    cases.check()


def test_activations_and_losses(shaped_cases):
    cases = shaped_cases
    for dtype in [np.float32, np.float64]:
        x = np.append(cases.floats(20, low=-8, high=8), [0, 6]).astype(dtype).reshape(2, 11)
        for op in ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]:
            add_with_gradients(cases, op, features=x)
        cases.op("Softmax", logits=x)
        cases.op("LogSoftmax", logits=x)
        cases.op("L2Loss", t=x)
        cases.op("SoftmaxCrossEntropyWithLogits", features=x, labels=cases.floats(2, 11, low=0, dtype=dtype))
        cases.op("SparseSoftmaxCrossEntropyWithLogits", features=x, labels=np.array([10, 3]))
    cases.op("Relu", features=cases.integers(9))
    cases.op("Relu6", features=cases.integers(9))
    cases.check()


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_is_refused(cases, label):
    operands = {"features": cases.floats(1, 3), "labels": np.array([label])}
    assert "out of range" in cases.error(cases.build("SparseSoftmaxCrossEntropyWithLogits", **operands)[0])


def test_recurrent_cells(shaped_cases):
    cases = shaped_cases
    weights = {"w": cases.floats(7, 16), "b": cases.floats(16)}
    weights |= {name: cases.floats(4) for name in ["wci", "wcf", "wco"]}
    state = {"cs_prev": cases.floats(2, 4, low=-5, high=5), "h_prev": cases.floats(2, 4)}
    for settings in [{}, {"use_peephole": True, "cell_clip": 0.5}, {"cell_clip": -1.0}]:
        cases.op("LSTMBlockCell", x=cases.floats(2, 3), **state, **weights, **settings)
        for op, length in [("BlockLSTM", 5), ("BlockLSTMV2", 5), ("BlockLSTM", 3), ("BlockLSTM", 0)]:
            steps = {"seq_len_max": np.int64(length), "x": cases.floats(5, 2, 3)}
            outputs = cases.build(op, **steps, **state, **weights, **settings)
            # Past the length, TensorFlow defines only the cell and the output.
            cases.add(f"{op} {length} {settings}", outputs if length == 5 else [outputs.cs, outputs.h])
    gates = {
        "w_ru": cases.floats(7, 8),
        "w_c": cases.floats(7, 4),
        "b_ru": cases.floats(8),
        "b_c": cases.floats(4),
    }
    cases.op("GRUBlockCell", x=cases.floats(2, 3), h_prev=cases.floats(2, 4), **gates)
    cases.check()
