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

IMAGE_SHAPE = (224, 224, 3)
VOCABULARY_SIZE = 5000
LOOP_TRIPS = 10_000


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


WRITERS: dict[str, Callable[[str], None]] = {
    "keras-mobilenetv2": partial(write_image_network, keras.applications.MobileNetV2),
    "keras-resnet50": partial(write_image_network, keras.applications.ResNet50),
    "keras-efficientnetb0": partial(write_image_network, keras.applications.EfficientNetB0),
    "keras-lstm": write_text_classifier,
    "tiny-loop": write_loop,
}

if __name__ == "__main__":
    WRITERS[sys.argv[1]](sys.argv[2])
