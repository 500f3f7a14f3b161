"""What the stock Keras models are fed. It needs no TensorFlow, so tf.Examples are encoded here."""

from typing import Any

import numpy as np
import numpy.typing as npt

from real_inputs import voice
from transformer_models import Arrays

# The ranker's features.
NUMBERS = [f"count{index}" for index in range(13)]
IDS = [f"id{index}" for index in range(4)]
LOOKED_UP = [f"tag{index}" for index in range(4)]
HASHED = [f"user{index}" for index in range(4)]

VOCABULARY_SIZE = 20_000
TEXT_LENGTH = 128


def vocabulary() -> list[str]:
    random = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ("".join(random.choice(letters, random.integers(3, 10))) for _ in range(VOCABULARY_SIZE))
    return list(dict.fromkeys(words))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def example(random: np.random.Generator, words: list[str]) -> bytes:
    """It ends in a string, since NumPy would drop a last byte of zero."""
    features = {name: field(2, field(1, np.float32(random.exponential(3)).tobytes())) for name in NUMBERS}
    features |= {name: field(3, field(1, varint(int(random.integers(VOCABULARY_SIZE))))) for name in IDS}
    for name in LOOKED_UP + HASHED:
        features[name] = field(1, field(1, words[random.integers(len(words))].encode()))
    return field(
        1, b"".join(field(1, field(1, name.encode()) + field(2, value)) for name, value in features.items())
    )


def ranker_inputs() -> Arrays:
    random, words = np.random.default_rng(0), vocabulary()
    return {"examples": np.array([example(random, words) for _ in range(256)])}


def text_inputs() -> Arrays:
    """Sentences with capitals and punctuation, of 60 to 160 words a text."""
    random, words = np.random.default_rng(0), np.array(vocabulary())

    def sentence() -> str:
        return " ".join(random.choice(words, 10)).capitalize() + str(random.choice([".", ",", "!", "?"]))

    texts = [" ".join(sentence() for _ in range(random.integers(6, 17))) for _ in range(64)]
    return {"texts": np.array([text.encode() for text in texts])}


def sound_inputs() -> Arrays:
    return {"sound": voice(10)}


def transformer_inputs() -> Arrays:
    ids: npt.NDArray[Any] = np.random.default_rng(0).integers(1, VOCABULARY_SIZE, (1, TEXT_LENGTH), np.int32)
    return {"tokens": ids}
