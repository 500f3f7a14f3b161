"""What a case is, and the words in which the tables of cases describe operands."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Format = Literal["ONNX", "TensorFlow"]
Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Size:
    """Chooses between a small case, where the cost of a call counts, and a large one."""

    name: Literal["small", "large"]

    def __call__(self, small: Choice, large: Choice) -> Choice:
        return small if self.name == "small" else large


@dataclass(frozen=True)
class Operand:
    """Made only when its case runs. Plain numbers and lists also stand for constants."""

    make: Callable[[np.random.Generator], Array]
    role: Literal["fed", "constant", "variable", "table"] = "fed"

    @property
    def constant(self) -> "Operand":
        return replace(self, role="constant")

    @property
    def variable(self) -> "Operand":
        return replace(self, role="variable")

    @property
    def table(self) -> "Operand":
        """From these keys to their positions."""
        return replace(self, role="table")

    def then(self, change: Callable[[Array], Any]) -> "Operand":
        return replace(self, make=lambda random: np.asarray(change(self.make(random)), order="C"))


def names(text: str) -> list[str]:
    return text.split()


def floats(*shape: int, low: float = -3, high: float = 3, dtype: str = "float32") -> Operand:
    unit = Operand(lambda random: random.random(shape, np.float32))
    return unit.then(lambda values: (values * (high - low) + low).astype(dtype, copy=False))


def weights(*shape: int, dtype: str = "float32") -> Operand:
    return floats(*shape, low=-0.1, high=0.1, dtype=dtype).constant


def positive(*shape: int) -> Operand:
    return floats(*shape, low=0.5, high=2)


def integers(*shape: int, low: int = 0, high: int = 100, dtype: str = "int64") -> Operand:
    return Operand(lambda random: random.integers(low, high, shape, np.dtype(dtype)))


def booleans(*shape: int, share: float = 0.5) -> Operand:
    return floats(*shape, low=0, high=1).then(lambda values: values < share)


def typed(dtype: str, *shape: int) -> Operand:
    """Floats around zero, integers above it, or booleans."""
    if dtype == "bool":
        return booleans(*shape)
    return floats(*shape, dtype=dtype) if "float" in dtype else integers(*shape, low=1, dtype=dtype)


def distinct(count: int, among: int, dtype: str = "int64") -> Operand:
    return Operand(lambda random: random.permutation(among)[:count].astype(dtype))


def fed(value: Any, dtype: str | None = None) -> Operand:
    return Operand(lambda _: np.array(value, dtype))


def words(*shape: int, each: int = 1) -> Operand:
    """Texts of so many words of a vocabulary of 2,000, half of which `VOCABULARY` has."""
    return integers(int(np.prod(shape)), each, high=2000).then(
        lambda rows: np.array([" ".join(f"Word{word}" for word in row) for row in rows]).reshape(shape)
    )


VOCABULARY = [f"Word{word}" for word in range(0, 2000, 2)]


def boxes(count: int, extent: float, side: float) -> Operand:
    """Pairs of corners in a square of that extent, no further apart than `side` on either axis."""
    return floats(2, count, 2, low=0.05, high=1).then(
        lambda draws: np.hstack([draws[0] * (extent - side), draws[0] * (extent - side) + draws[1] * side])
    )


@dataclass(frozen=True)
class Case:
    """One op, or a few that make sense only together, which `text` then spells in the format's own way."""

    format: Format
    op: str
    operands: dict[str, Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    # How many are fetched. Without a number, one of ONNX's and all of TensorFlow's.
    outputs: int | None = None
    opset: int = 23
    text: str = ""
    # Of an output's largest value. Without one, floats get the benchmark's and the rest must be equal.
    tolerance: float | None = None
    # The peer has a generator of its own, so only the moments of the outputs are compared.
    is_random: bool = False

    @property
    def name(self) -> str:
        prefix = "tf." if self.format == "TensorFlow" else ""
        return f"{prefix}{self.op.rpartition('.')[2]}{'.ms' * ('microsoft' in self.op)} {self.note}".strip()

    @property
    def ops(self) -> set[str]:
        inner = [operand.ops for operand in self.operands.values() if isinstance(operand, Case)]
        return {self.op}.union(re.findall(r"= (\w+)", self.text), *inner)

    def but(self, **changes: Any) -> "Case":
        return replace(self, **changes)


def onnx(op: str, *operands: Any, note: str = "", **attributes: Any) -> Case:
    """The operands are named a, b, c and so on, and the outputs y0, y1. None leaves an operand out."""
    return Case("ONNX", op, dict(zip("abcdefghijklmnop", operands, strict=False)), attributes, note)


def tensorflow(op: str, note: str = "", /, **arguments: Any) -> Case:
    """The arguments are those of the op's function in `tf.raw_ops`. A case stands for its first result."""
    return Case("TensorFlow", op, arguments, note=note)


Family = Callable[[Size], Iterable[Case]]
