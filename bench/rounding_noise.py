"""Measures how far a quantised model's outputs move when only last bits change before them."""

from typing import Any

import numpy as np
import numpy.typing as npt

from transformer_models import Arrays

# In a quantised SavedModel's folder.
NOISE_FILE = "rounding_noise.txt"


def nudged(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Each float is moved to one of its neighbours."""
    if array.dtype.kind != "f":
        return array
    directions = np.random.default_rng(0).choice([-np.inf, np.inf], array.shape).astype(array.dtype)
    moved: npt.NDArray[Any] = np.nextafter(array, directions)
    return moved


def variations(inputs: Arrays) -> list[Arrays]:
    """Some inputs happen to flip no rounding, so the noise is the worst over several."""
    return [{name: np.roll(array, shift, -1) for name, array in inputs.items()} for shift in range(8)]
