"""The types that the other modules share."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A NumPy array, anything with DLPack such as a PyTorch tensor, or what numpy.asarray takes.
ArrayLike: TypeAlias = Any
Feeds: TypeAlias = Mapping[str, ArrayLike]
Path: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = tuple[int | str | None, ...]


class Description(NamedTuple):
    """What is known of a tensor before a run."""

    name: str
    dtype: str
    """NumPy's name for the element type, or "bfloat16" or "string"."""
    shape: Shape | None
    """Each size is a number, the name of a symbol, or None. The shape is None if even the rank is open."""


class Error(Exception):
    """A failure of Graphmill's.

    `kind` is "io", "bad_model", "unsupported", "bad_input", "limit", "internal", "end_of_data" or
    "cancelled".
    """

    def __init__(self, message: str, kind: str = "bad_input") -> None:
        super().__init__(message)
        self.kind = kind
