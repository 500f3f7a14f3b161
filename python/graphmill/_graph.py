"""Building a graph in code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import DTypeLike

from graphmill import _native
from graphmill._model import Model
from graphmill._options import CustomOp, Options, settings_for
from graphmill._types import ArrayLike, Description, Error


@dataclass(frozen=True)
class Value:
    """An output of a node, which only the graph that made it can use."""

    _builder: _native.Builder
    _number: int

    @property
    def description(self) -> Description:
        return Description(*self._builder.describe(self._number))


# An array stands for a constant.
Operand: TypeAlias = Value | ArrayLike
Results: TypeAlias = Value | Sequence[Operand] | None


def _type_name(dtype: DTypeLike) -> str:
    return dtype if isinstance(dtype, str) else "string" if dtype is str else np.dtype(dtype).name


class Graph:
    """The accesses to one variable happen in the order of the calls.

    Python's floats are float32 and its integers int64, unless a value beside them has a suitable type.
    """

    def __init__(self, custom_ops: Mapping[str, CustomOp] | None = None) -> None:
        self._builder = _native.Builder.create(settings_for({"custom_ops": custom_ops or {}}))
        self._stream = ""

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None] | None = None) -> Value:
        """Sizes of one name are equal. Without a shape, even the rank is open."""
        return Value(self._builder, self._builder.input(name, (_type_name(dtype), shape)))

    def constant(self, value: ArrayLike) -> Value:
        return Value(self._builder, self._builder.constant(self._typed(value)))

    def output(self, name: str, value: Operand) -> None:
        self._builder.output(name, self._numbers([value])[0])

    def op(self, op: str, /, *inputs: Operand | None, **attributes: Any) -> Value:
        """Adds one of Graphmill's own ops or a custom op, and gives its first output. None skips an input."""
        return self.op_outputs(op, *inputs, **attributes)[0]

    def op_outputs(self, op: str, /, *inputs: Operand | None, **attributes: Any) -> list[Value]:
        named = {
            name: _type_name(value) if isinstance(value, type | np.dtype) else self._typed(value)
            for name, value in attributes.items()
        }
        return self._values(self._builder.op(op, self._numbers(inputs, share_types=True), named))

    def variable(self, name: str, initial: ArrayLike) -> None:
        self._builder.variable(name, self._typed(initial))

    def read(self, variable: str) -> Value:
        return self.op("ReadVariable", name=variable)

    def assign(self, variable: str, value: Operand) -> Value:
        """This and `summary` give a value for control edges."""
        return self.op("AssignVariable", value, name=variable)

    def summary(
        self, name: str, value: Operand, kind: Literal["scalar", "histogram", "image", "text"] = "scalar"
    ) -> Value:
        return self.op("Summary", value, name=name, kind=kind)

    def control_edge(self, before: Value, after: Value) -> None:
        """The node of `after` waits for that of `before`, which is older."""
        self._builder.control_edge(*self._numbers([before, after]))

    @contextmanager
    def stream(self, label: str) -> Iterator[None]:
        """Labels the nodes that are added inside. Nodes of one label share a stream."""
        outer, self._stream = self._stream, label
        self._builder.set_stream_label(label)
        try:
            yield
        finally:
            self._stream = outer
            self._builder.set_stream_label(outer)

    def if_else(
        self, condition: Value, then: Callable[[], Results], otherwise: Callable[[], Results]
    ) -> list[Value]:
        """Each function is called once, to build its branch, and may use the values around it."""
        self._builder.begin("If", self._numbers([condition]))
        self._builder.next(self._results(then()))
        return self._values(self._builder.end(self._results(otherwise())))

    def while_loop(
        self, initial: Sequence[Operand], condition: Callable[..., Value], body: Callable[..., Results]
    ) -> list[Value]:
        """Both functions take the loop's variables, and `body` gives their next values."""
        variables = self._values(self._builder.begin("While", self._numbers(initial)))
        variables = self._values(self._builder.next(self._results(condition(*variables))))
        return self._values(self._builder.end(self._results(body(*variables))))

    def compile(self, **options: Unpack[Options]) -> Model:
        """Of the options, `threads`, `reference` and `disable` count."""
        return Model(_native.Model.compile(self._builder, settings_for(options)))

    @staticmethod
    def _typed(value: ArrayLike, like: Sequence[str] = ()) -> ArrayLike:
        if isinstance(value, np.generic | bool) or not isinstance(value, int | float | list | tuple):
            return value
        array = np.asarray(value)
        # A list of integers is usually axes or sizes, whatever the type of the data.
        if array.ndim == 0 or array.dtype.kind == "f":
            for name in like:
                if name.startswith("float") or (array.dtype.kind == "i" and "int" in name):
                    return np.asarray(value, name)
        return array.astype(np.float32) if array.dtype.kind == "f" else value

    def _numbers(self, operands: Sequence[Operand | None], share_types: bool = False) -> list[int]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        if any(value._builder is not self._builder for value in values):
            raise Error("a value belongs to another graph")
        like = [value.description.dtype for value in values] if share_types else []

        def number(operand: Operand | None) -> int:
            if isinstance(operand, Value):
                return operand._number
            return -1 if operand is None else self._builder.constant(self._typed(operand, like))

        return [number(operand) for operand in operands]

    def _results(self, results: Results) -> list[int]:
        return self._numbers([results] if isinstance(results, Value) else results or [])

    def _values(self, numbers: list[int]) -> list[Value]:
        return [Value(self._builder, number) for number in numbers]
