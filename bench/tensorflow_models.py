"""Writes the SavedModels that are raced against TensorFlow and checked against it. Needs TensorFlow.

Usage: tensorflow_models.py NAME FOLDER
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_models

IMAGE_SHAPE = (224, 224, 3)
VOCABULARY_SIZE = 5000
LOOP_TRIPS = 10_000
CHECKED_STEPS = 3


def write_image_network(make: Callable[..., Any], folder: str) -> None:
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    image = keras.Input(IMAGE_SHAPE, name="image")
    network = make(input_tensor=image, weights=None, classifier_activation=None)
    # With no momentum, one pass sets each batch norm to the statistics of its input. Under the default
    # statistics the activations would shrink to nothing, and agreement on the outputs would prove little.
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(random.uniform(0.5, 1, layer.gamma.shape))
            layer.beta.assign(random.uniform(0, 0.5, layer.beta.shape))
    network(random.uniform(0, 255, (2, *IMAGE_SHAPE)).astype(np.float32), training=True)
    network.export(folder, verbose=False)


def write_text_classifier(folder: str) -> None:
    """Token 0 is padding."""
    keras.utils.set_random_seed(0)
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    words = keras.layers.Embedding(VOCABULARY_SIZE, 64, "normal", mask_zero=True)(tokens)
    states = keras.layers.Bidirectional(keras.layers.LSTM(64, return_sequences=True))(words)
    logits = keras.layers.Dense(4)(keras.layers.LSTM(32)(states))
    keras.Model(tokens, logits).export(folder, verbose=False)


def write_loop(folder: str) -> None:
    def step(trip: Any, state: Any) -> tuple[Any, Any]:
        return trip + 1, state * 0.9999 + 0.001

    def run(start: Any) -> dict[str, Any]:
        return {"end": tf.while_loop(lambda trip, _: trip < LOOP_TRIPS, step, (0, start))[1]}

    signature = tf.function(run).get_concrete_function(tf.TensorSpec([4], name="start"))
    tf.saved_model.save(tf.Module(), folder, signature)


def dense_network(digits: Any, weights: list[Any]) -> Any:
    hidden = tf.nn.relu(
        tf.nn.bias_add(tf.reshape(digits, [-1, weights[0].shape[0]]) @ weights[0], weights[1])
    )
    return tf.nn.bias_add(hidden @ weights[2], weights[3])


def convolutional_network(digits: Any, weights: list[Any]) -> Any:
    for filters, bias in (weights[0:2], weights[2:4]):
        features = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(digits, filters, 1, "SAME"), bias))
        digits = tf.nn.max_pool2d(features, 2, 2, "VALID")
    return dense_network(digits, weights[4:])


def write_training(network: Callable[..., Any], layers: list[tuple[int, ...]], folder: str) -> None:
    """The default signature is one step with TensorFlow's fused Adam op. The signature "check" takes a few
    and gives the variables; a batch and TensorFlow's results for it are saved beside the model."""
    random = np.random.default_rng(0)
    module = tf.Module()
    module.weights = [
        tf.Variable(random.normal(0, np.prod(layer[:-1]) ** -0.5, shape), dtype=tf.float32)
        for layer in layers
        for shape in (layer, layer[-1:])
    ]
    module.moments = [[tf.Variable(tf.zeros_like(weight)) for _ in range(2)] for weight in module.weights]
    betas = (0.9, 0.999)
    module.powers = [tf.Variable(beta) for beta in betas]

    def step(digits: Any, labels: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            logits = network(digits, list(module.weights))
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        gradients = tape.gradient(loss, list(module.weights))
        powers = [power.read_value() for power in module.powers]
        for weight, (mean, square), gradient in zip(module.weights, module.moments, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=mean.handle,
                v=square.handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=1e-3,
                beta1=betas[0],
                beta2=betas[1],
                epsilon=1e-7,
                grad=gradient,
            )
        for variable, power, beta in zip(module.powers, powers, betas, strict=True):
            variable.assign(power * beta, read_value=False)
        return {"loss": loss}

    def check(digits: Any, labels: Any) -> dict[str, Any]:
        for _ in range(CHECKED_STEPS):
            step(digits, labels)
        return {f"weights{index}": weight.read_value() for index, weight in enumerate(module.weights)}

    specs = tf.TensorSpec([None, 28, 28, 1], name="digits"), tf.TensorSpec([None], tf.int32, "labels")
    signatures = {
        name: tf.function(function).get_concrete_function(*specs)
        for name, function in (("serving_default", step), ("check", check))
    }
    tf.saved_model.save(module, folder, signatures)
    digits, labels = random.random((32, 28, 28, 1), np.float32), random.integers(0, 10, 32, np.int32)
    np.savez(f"{folder}/check_inputs.npz", digits=digits, labels=labels)
    np.savez(f"{folder}/check_results.npz", **signatures["check"](tf.constant(digits), tf.constant(labels)))


WRITERS: dict[str, Callable[[str], None]] = {
    "keras-mobilenetv2": partial(write_image_network, keras.applications.MobileNetV2),
    "keras-resnet50": partial(write_image_network, keras.applications.ResNet50),
    "keras-efficientnetb0": partial(write_image_network, keras.applications.EfficientNetB0),
    "keras-lstm": write_text_classifier,
    "keras-ranker": keras_models.write_ranker,
    "keras-text": keras_models.write_text_vectoriser,
    "keras-mel": keras_models.write_mel_spectrogram,
    "keras-transformer": keras_models.write_transformer,
    "keras-transformer-int8": partial(keras_models.write_transformer, quantises=True),
    "tiny-loop": write_loop,
    "train-mlp": partial(write_training, dense_network, [(784, 128), (128, 10)]),
    "train-cnn": partial(
        write_training, convolutional_network, [(3, 3, 1, 32), (3, 3, 32, 64), (7 * 7 * 64, 128), (128, 10)]
    ),
}

if __name__ == "__main__":
    WRITERS[sys.argv[1]](sys.argv[2])
