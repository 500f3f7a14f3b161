"""Models made of Keras's stock layers, with seeded weights. Needs TensorFlow."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_inputs import (
    HASHED,
    IDS,
    LOOKED_UP,
    NUMBERS,
    TEXT_LENGTH,
    VOCABULARY_SIZE,
    transformer_inputs,
    vocabulary,
)
from real_inputs import SAMPLE_RATE
from rounding_noise import NOISE_FILE, nudged, variations
from transformer_models import Arrays


def export_serving(parts: list[Any], serve: Any, spec: Any, folder: str) -> None:
    archive = keras.export.ExportArchive()
    for part in parts:
        archive.track(part)
    archive.add_endpoint("serve", serve, [spec])
    archive.write_out(folder, verbose=False)


def write_ranker(folder: str) -> None:
    """Parses tf.Examples, embeds their ids, tags and hashed names, and scores them with three layers."""
    keras.utils.set_random_seed(0)
    types = dict.fromkeys(NUMBERS, "float32") | dict.fromkeys(IDS, "int64")
    types |= dict.fromkeys(LOOKED_UP + HASHED, "string")
    inputs = {name: keras.Input((1,), dtype=kind, name=name) for name, kind in types.items()}
    ids = [inputs[name] for name in IDS]
    ids += [layers.StringLookup(vocabulary=vocabulary()[::2])(inputs[name]) for name in LOOKED_UP]
    ids += [layers.Hashing(VOCABULARY_SIZE)(inputs[name]) for name in HASHED]
    numbers = layers.Normalization(mean=3.0, variance=9.0)(
        layers.concatenate([inputs[name] for name in NUMBERS])
    )
    embedded = [layers.Flatten()(layers.Embedding(VOCABULARY_SIZE, 16)(column)) for column in ids]
    hidden = layers.concatenate([numbers, *embedded])
    for width in (128, 64):
        hidden = layers.Dense(width, "relu", bias_initializer="normal")(hidden)
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(hidden))
    features = {name: tf.io.FixedLenFeature([1], kind) for name, kind in types.items()}

    def serve(examples: Any) -> Any:
        return model(tf.io.parse_example(examples, features))

    export_serving([model], serve, tf.TensorSpec([None], tf.string, "examples"), folder)


def write_text_vectoriser(folder: str) -> None:
    vectorise = layers.TextVectorization(output_sequence_length=TEXT_LENGTH, vocabulary=vocabulary()[::2])
    texts = keras.Input((), dtype="string", name="texts")
    model = keras.Model(texts, vectorise(texts))
    export_serving([model], lambda texts: model(texts), tf.TensorSpec([None], tf.string, "texts"), folder)


def write_mel_spectrogram(folder: str) -> None:
    sound = keras.Input((None,), name="sound")
    layer = layers.MelSpectrogram(512, 160, 400, sampling_rate=SAMPLE_RATE, num_mel_bins=80)
    keras.Model(sound, layer(sound)).export(folder, verbose=False)


def rounding_noise(model: Any, inputs: Arrays) -> float:
    """As a fraction of the largest output. It changes the model's weights."""
    (name,) = inputs
    batch = np.concatenate([feed[name] for feed in variations(inputs)])
    before = np.array(model(batch))
    model.set_weights([nudged(weight) for weight in model.get_weights()])
    return float(np.abs(np.array(model(batch)) - before).max() / np.abs(before).max())


def write_transformer(folder: str, quantises: bool = False) -> None:
    """An encoder of four blocks, 256 wide."""
    keras.utils.set_random_seed(0)
    width, heads = 256, 4
    tokens = keras.Input((TEXT_LENGTH,), dtype="int32", name="tokens")
    states = layers.Embedding(VOCABULARY_SIZE, width)(tokens)
    states += keras.random.normal((TEXT_LENGTH, width), stddev=0.03, seed=0)
    for _ in range(4):
        attended = layers.MultiHeadAttention(heads, width // heads, bias_initializer="normal")(states, states)
        states = layers.LayerNormalization()(states + attended)
        hidden = layers.Dense(4 * width, "gelu", bias_initializer="normal")(states)
        states = layers.LayerNormalization()(states + layers.Dense(width, bias_initializer="normal")(hidden))
    model = keras.Model(tokens, layers.Dense(16)(layers.GlobalAveragePooling1D()(states)))
    if quantises:
        model.quantize("int8")
    model.export(folder, verbose=False)
    if quantises:
        Path(folder, NOISE_FILE).write_text(f"{rounding_noise(model, transformer_inputs())}\n")
