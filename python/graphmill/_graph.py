"""Building a graph in code."""

import math
import operator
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
Results: TypeAlias = Operand | Sequence[Operand] | None

# By NumPy's kind of number, how the names of the types that can hold it begin.
_SUITABLE_TYPES = {"i": ("int", "uint", "float", "bfloat"), "f": ("float", "bfloat")}


def _type_name(dtype: DTypeLike) -> str:
    if isinstance(dtype, str):
        return dtype
    return "string" if np.dtype(dtype).kind in "OSUT" else np.dtype(dtype).name


def _kind(value: Operand) -> str:
    """NumPy's kind for Python's numbers and lists, and "" for what has a type of its own."""
    is_plain = isinstance(value, int | float | list | tuple) and not isinstance(value, np.generic)
    return np.asarray(value).dtype.kind if is_plain else ""


def _typed(value: ArrayLike) -> ArrayLike:
    return np.asarray(value, np.float32) if _kind(value) == "f" else value


def _listed(results: Results) -> Sequence[Operand]:
    return results if isinstance(results, list | tuple) else [] if results is None else [results]


class Graph:
    """The accesses to one variable happen in the order of the calls.

    Python's floats are float32 and its integers int64, unless a value beside them has a suitable type.
    """

    def __init__(self, custom_ops: Mapping[str, CustomOp] | None = None) -> None:
        self._builder = _native.Builder.create(settings_for({"custom_ops": custom_ops or {}}))
        self._stream = ""
        self._variable_types: dict[str, str] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None] | None = None) -> Value:
        """Sizes of one name are equal. Without a shape, even the rank is open."""
        if shape is not None:
            shape = [
                size if size is None or isinstance(size, str) else operator.index(size) for size in shape
            ]
        return Value(self._builder, self._builder.input(name, (_type_name(dtype), shape)))

    def constant(self, value: ArrayLike) -> Value:
        return Value(self._builder, self._builder.constant(_typed(value)))

    def output(self, name: str, value: Operand) -> None:
        self._builder.output(name, self._number(value))

    def op(self, op: str, /, *inputs: Operand | None, **attributes: Any) -> Value:
        """Adds one of Graphmill's own ops or a custom op, and gives its first output. None skips an input."""
        return self.op_outputs(op, *inputs, **attributes)[0]

    def op_outputs(self, op: str, /, *inputs: Operand | None, **attributes: Any) -> list[Value]:
        named = {
            name: _type_name(value) if isinstance(value, type | np.dtype) else _typed(value)
            for name, value in attributes.items()
        }
        like = [operand.description.dtype for operand in inputs if isinstance(operand, Value)]
        # An integer may be data or an index, and only the op's type rule knows. Usually a single one
        # is data, and a list is axes or sizes.
        failures = []
        for highest_data_rank in (0, math.inf, -1):
            try:
                numbers = [
                    self._number(
                        operand,
                        like
                        if _kind(operand) != "i" or np.asarray(operand).ndim <= highest_data_rank
                        else (),
                    )
                    for operand in inputs
                ]
                return self._values(self._builder.op(op, numbers, named))
            except Error as failure:
                failures.append(failure)
        raise failures[0]

    def variable(self, name: str, initial: ArrayLike) -> None:
        self._variable_types[name] = self._builder.variable(name, _typed(initial))

    def read(self, variable: str) -> Value:
        return self.op("ReadVariable", name=variable)

    def assign(self, variable: str, value: Operand) -> Value:
        """This and `summary` give a value for control edges."""
        like = [self._variable_types.get(variable, "")]
        return self.op("AssignVariable", Value(self._builder, self._number(value, like)), name=variable)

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
        self._builder.next(self._numbers(_listed(then())))
        return self._values(self._builder.end(self._numbers(_listed(otherwise()))))

    def while_loop(
        self, initial: Sequence[Operand], condition: Callable[..., Value], body: Callable[..., Results]
    ) -> list[Value]:
        """Both functions take the loop's variables, and `body` gives their next values."""
        variables = self._values(self._builder.begin("While", self._numbers(initial)))
        variables = self._values(self._builder.next(self._numbers(_listed(condition(*variables)))))
        types = [variable.description.dtype for variable in variables]
        results = enumerate(_listed(body(*variables)))
        return self._values(
            self._builder.end([self._number(result, types[at : at + 1]) for at, result in results])
        )

    def compile(self, **options: Unpack[Options]) -> Model:
        """Of the options, `threads`, `reference`, `disable` and `seed` count."""
        return Model(_native.Model.compile(self._builder, settings_for(options)))

    def _number(self, operand: Operand | None, like: Sequence[str] = ()) -> int:
        """Python's numbers take the first type in `like` that is for their kind of number."""
        if isinstance(operand, Value):
            if operand._builder is not self._builder:
                raise Error("a value belongs to another graph")
            return operand._number
        if operand is None:
            return -1
        prefixes = _SUITABLE_TYPES.get(_kind(operand), ())
        name = next((name for name in like if name.startswith(prefixes)), None)
        if name is None:
            return self.constant(operand)._number
        if name == "bfloat16":
            return self.op("Cast", np.asarray(operand, np.float32), to=name)._number
        try:
            with np.errstate(over="raise"):
                return self._builder.constant(np.asarray(operand, name))
        except ArithmeticError:
            raise Error(f"{operand} does not fit into {name}") from None

    def _numbers(self, operands: Sequence[Operand | None]) -> list[int]:
        return [self._number(operand) for operand in operands]

    def _values(self, numbers: list[int]) -> list[Value]:
        return [Value(self._builder, number) for number in numbers]
