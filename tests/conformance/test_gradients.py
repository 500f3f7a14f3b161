"""The graphs that TensorFlow builds for gradients, and whole training steps of Keras models."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf


def add_gradients(cases, label: str, function: Callable, *shapes: tuple[int, ...]) -> None:
    inputs = [cases.feed(cases.floats(*shape)) for shape in shapes]
    gradients = tf.gradients(tf.reduce_sum(tf.sin(function(*inputs))), inputs)
    cases.add(label, [tf.convert_to_tensor(gradient) for gradient in gradients], 2e-4)


@pytest.fixture(params=["static", "batch"])
def ranked_cases(cases, request):
    cases.declared = request.param
    return cases


def test_gradients_of_windows_match(ranked_cases) -> None:
    images = (2, 9, 8, 4)
    for padding in ("SAME", "VALID", [[0, 0], [1, 2], [3, 0], [0, 0]]):
        for stride in (1, 2):
            window = {"strides": [1, stride, stride, 1], "padding": padding}
            for function, filters in (
                (tf.nn.conv2d, (3, 2, 4, 5)),
                (tf.nn.depthwise_conv2d, (3, 3, 4, stride)),
            ):
                add_gradients(
                    ranked_cases,
                    f"{function.__name__} {window}",
                    partial(function, **window),
                    images,
                    filters,
                )
    functions = {
        "dilated": (
            lambda x, w: tf.nn.atrous_conv2d(x, tf.ensure_shape(w, (3, 3, 4, 2)), 2, "SAME"),
            images,
            (3, 3, 4, 2),
        ),
        "volume": (
            lambda x, w: tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME"),
            (2, 4, 5, 6, 3),
            (3, 2, 3, 3, 4),
        ),
        "line": (lambda x, w: tf.nn.conv1d(x, w, 2, "VALID"), (2, 9, 3), (3, 3, 4)),
        "transposed": (lambda x, w: tf.nn.conv2d_transpose(x, w, [2, 18, 16, 3], 2), images, (3, 3, 3, 4)),
        "max pool": (lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), images),
        "average pool": (lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), images),
        "local response": (lambda x: tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.75), images),
        "crop": (lambda x: tf.image.crop_and_resize(x, [[0.1, 0.2, 1.2, 0.7]], [1], [3, 4]), images),
        **{
            method: (lambda x, method=method: tf.image.resize(x, [13, 5], method), images)
            for method in ("nearest", "bilinear", "bicubic")
        },
        **{
            mode: (lambda x, mode=mode: tf.pad(x, [[0, 0], [2, 1], [0, 3], [0, 0]], mode), images)
            for mode in ("REFLECT", "SYMMETRIC")
        },
    }
    for label, arguments in functions.items():
        add_gradients(ranked_cases, label, *arguments)
    ranked_cases.check()


def test_gradients_of_layers_match(ranked_cases) -> None:
    matrix = (5, 6)
    for name in (
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "selu",
        "gelu",
        "silu",
        "softmax",
        "log_softmax",
        "l2_loss",
    ):
        add_gradients(ranked_cases, name, lambda x, name=name: getattr(tf.nn, name)(x * 4), matrix)
    for name in ("mean", "sum", "max", "prod", "logsumexp"):
        add_gradients(ranked_cases, name, lambda x, name=name: getattr(tf, "reduce_" + name)(x, 1), matrix)
    for name in ("sum", "mean", "sqrt_n"):
        for sparse in (False, True):
            reduce = getattr(tf.sparse, "segment_" + name)
            rows = {"indices": [4, 0, 4], "segment_ids": [0, 0, 2], "sparse_gradient": sparse}
            add_gradients(ranked_cases, name, partial(reduce, **rows), matrix)
    for statistics in ({}, {"mean": tf.fill([3], 0.5), "variance": tf.fill([3], 2.0), "is_training": False}):
        normalise = partial(tf.compat.v1.nn.fused_batch_norm, **statistics)
        add_gradients(
            ranked_cases,
            "batch norm",
            lambda *inputs, normalise=normalise: normalise(*inputs)[0],
            (2, 4, 5, 3),
            (3,),
            (3,),
        )
    functions = {
        "broadcast": (lambda x, y, z: x * y / (z + 3), matrix, (1, 6), (5, 1)),
        "pieces": (lambda x, y: tf.tile(tf.concat([x[1:, ::2], y], 0), [2, 1]), matrix, (2, 3)),
        "gather": (lambda x: tf.gather(x, [1, 4, 1]) + tf.gather(x, [0, 2, 2, 1, 5, 5], axis=1)[:3], matrix),
        "top k": (lambda x: tf.nn.top_k(x, 2).values, matrix),
        "cross entropy": (
            lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([0, 5, 2, 2, 1], x),
            matrix,
        ),
        "soft labels": (
            lambda x, y: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(y), x),
            matrix,
            matrix,
        ),
        "empty rows": (
            lambda x, y: tf.sparse.fill_empty_rows(tf.SparseTensor([[0, 1], [2, 0]], x, [4, 2]), y)[0].values,
            (2,),
            (),
        ),
    }
    for label, arguments in functions.items():
        add_gradients(ranked_cases, label, *arguments)
    ranked_cases.check()


def test_gradients_of_recurrent_blocks_match(cases) -> None:
    def floats(names: str, *shape: int) -> dict[str, np.ndarray]:
        return {name: cases.floats(*shape, low=-1, high=1) for name in names.split()}

    saved = "i cs f o ci co cs_grad h_grad"
    shared = floats("cs_prev h_prev", 2, 4) | floats("w", 7, 16) | floats("wci wcf wco", 4) | floats("b", 16)
    for peephole in (False, True):
        cell = floats("x", 2, 3) | floats(saved, 2, 4)
        cases.op("LSTMBlockCellGrad", **shared, **cell, use_peephole=peephole)
        for op in ("BlockLSTMGrad", "BlockLSTMGradV2"):
            steps = floats("x", 5, 2, 3) | floats(saved + " h", 5, 2, 4)
            cases.op(op, 1e-4, seq_len_max=np.int64(4), **shared, **steps, use_peephole=peephole)
    weights = floats("w_ru", 7, 8) | floats("w_c", 7, 4) | floats("b_ru", 8) | floats("b_c", 4)
    cases.op("GRUBlockCellGrad", **floats("x", 2, 3), **floats("h_prev r u c d_h", 2, 4), **weights)
    cases.check()


def image_layers() -> list[keras.Layer]:
    layers = keras.layers
    return [
        keras.Input((8, 8, 3)),
        layers.Conv2D(8, 3, padding="same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.SeparableConv2D(6, 3, activation="relu"),
        layers.Conv2DTranspose(4, 3, 2),
        layers.GlobalAveragePooling2D(),
    ]


def text_layers() -> list[keras.Layer]:
    layers = keras.layers
    return [
        keras.Input((5,), dtype="int32"),
        layers.Embedding(9, 4),
        layers.LayerNormalization(),
        layers.LSTM(6),
    ]


@pytest.mark.parametrize(("make_layers", "optimiser"), [(image_layers, "adam"), (text_layers, "rmsprop")])
def test_two_keras_steps_match(graphmill, make_layers: Callable, optimiser: str) -> None:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([*make_layers(), keras.layers.Dense(3)])
    model.compile(optimiser, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.optimizer.build(model.trainable_variables)
    shape, dtype = model.inputs[0].shape, model.inputs[0].dtype
    feeds = {
        "x": np.random.default_rng(0).uniform(0, 9, (4, *shape[1:])).astype(dtype),
        "y": np.int32([0, 2, 1, 2]),
    }

    def steps(x: tf.Tensor, y: tf.Tensor) -> dict[str, tf.Tensor]:
        for _ in range(2):
            model.train_step((x, y))
        return {f"weight{index}": tf.identity(weight) for index, weight in enumerate(model.weights)}

    signature = tf.function(steps).get_concrete_function(
        tf.TensorSpec(shape, dtype, "x"), tf.TensorSpec([None], "int32", "y")
    )
    module = tf.Module()
    module.kept = list(signature.variables)
    tf.saved_model.save(module, str(graphmill.folder / "model"), signature)
    wanted = signature(**{name: tf.constant(value) for name, value in feeds.items()})
    for flags in ([], ["--reference"]):
        found = graphmill.run("model", feeds, *flags)
        for name, value in wanted.items():
            np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=2e-5, err_msg=name)
