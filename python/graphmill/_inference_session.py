"""ONNX Runtime's way of running a model, so that trying Graphmill means changing one import."""

import contextlib
import enum
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmill._kept_model import KeptModel
from graphmill._model import Model, load
from graphmill._options import Options
from graphmill._types import Array, Description, Error, Feeds, Path

_CPU = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Only the number of threads counts. Other attributes may be set, and tune ONNX Runtime alone."""

    intra_op_num_threads: int = 0

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """As in "tensor(float)"."""
    shape: list[int | str | None]


def get_available_providers() -> list[str]:
    return [_CPU]


def _node_arg(description: Description) -> NodeArg:
    element = {"float32": "float", "float64": "double"}.get(description.dtype, description.dtype)
    return NodeArg(description.name, f"tensor({element})", list(description.shape or ()))


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: object = None,
    ) -> None:
        names = [provider if isinstance(provider, str) else provider[0] for provider in providers or ()]
        if names and names[0] != _CPU:
            warnings.warn(f"{names[0]} is not available, so the model runs on the CPU", stacklevel=2)
        options: Options = {}
        if sess_options is not None and sess_options.intra_op_num_threads > 0:
            options["threads"] = sess_options.intra_op_num_threads
        self._source: bytes | KeptModel
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._source = bytes(path_or_bytes)
            self._model = load(self._source, **options)
        else:
            self._source = KeptModel(path_or_bytes)
            with self._source.keeping():
                self._model = load(path_or_bytes, **options)
        self._options = options
        self._models_by_feeds: dict[frozenset[str], Model] = {}
        self._positions = {output.name: position for position, output in enumerate(self._model.outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(description) for description in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(description) for description in self._model.outputs]

    def get_providers(self) -> list[str]:
        return [_CPU]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: object = None
    ) -> list[Array]:
        """Gives the named outputs, or all of them."""
        if not output_names:
            return self._run(input_feed)
        try:
            positions = [self._positions[name] for name in output_names]
        except KeyError as unknown:
            raise Error(f"the model has no output {unknown}; it has {list(self._positions)}") from None
        results = self._run(input_feed)
        return [results[position] for position in positions]

    def _run(self, feeds: Feeds) -> list[Array]:
        try:
            return self._model._native.run(dict(feeds))
        except Error:
            if not self._needs_own_model(feeds):
                raise
        names = frozenset(feeds)
        if names not in self._models_by_feeds:
            options: Options = {**self._options, "feed": list(feeds)}
            source = self._source
            with contextlib.nullcontext(source) if isinstance(source, bytes) else source.restored() as model:
                loaded = load(model, **options)
            self._models_by_feeds[names] = loaded
        return self._models_by_feeds[names]._native.run(dict(feeds))

    def _needs_own_model(self, feeds: Feeds) -> bool:
        """ONNX Runtime lets feeds replace weights, and give different sizes to axes of one name."""
        shapes = {description.name: description.shape or () for description in self._model.inputs}
        if feeds.keys() != shapes.keys():
            return feeds.keys() > shapes.keys()
        sizes = {
            (symbol, size)
            for name, shape in shapes.items()
            for symbol, size in zip(shape, np.shape(feeds[name]), strict=False)
            if isinstance(symbol, str)
        }
        return len(sizes) > len(dict(sizes))
