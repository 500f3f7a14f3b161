"""Graphs that share variables by name, and training."""

from __future__ import annotations

import copy
import functools
import os
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, NamedTuple, Unpack

from graphmill import _native
from graphmill._arrays import viewed
from graphmill._graph import Graph
from graphmill._options import Options, encoded, settings_for
from graphmill._queued_run import QueuedRun
from graphmill._types import Array, ArrayLike, Description, Feeds, Path


class Summary(NamedTuple):
    step: int
    name: str
    kind: Literal["scalar", "histogram", "image", "text"]
    value: Array
    """The watched tensor itself."""


class TrainingResult(NamedTuple):
    steps: int
    """How many steps were whole."""
    stopped_by: Literal["end_of_data", "step_limit", "cancelled"]


class Session:
    """Any thread may call any method, and so may callbacks.

    Of the options, `threads`, `reference`, `disable`, `seed` and the limits count here, and the others in
    `add`.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._native = _native.Session.create(settings_for(options))
        self._on_summary: Callable[[Summary], object] | None = None
        # By process, since the child of a fork lacks its parent's thread.
        self._queues: dict[int, ThreadPoolExecutor] = {}
        self._futures: set[Future[dict[str, Array]]] = set()

    def add(self, model: Path | Graph, **options: Unpack[Options]) -> int:
        """Gives the graph's number. Its own values set only the variables that the session lacks."""
        if not isinstance(model, Graph):
            return self._native.add_model(encoded(model), settings_for(options))
        if options:
            raise TypeError("options are for model files, not for a Graph")
        return self._native.add_graph(model._builder)

    def build(self, graph: int) -> None:
        """Compiles the graph, as the first use of it otherwise does."""
        self._native.build(graph)

    def remove(self, graph: int) -> None:
        self._native.remove(graph)

    def inputs(self, graph: int) -> list[Description]:
        return [Description(*fields) for fields in self._native.build(graph)[0]]

    def outputs(self, graph: int) -> list[Description]:
        return [Description(*fields) for fields in self._native.build(graph)[1]]

    def run(self, graph: int, feeds: Feeds | None = None) -> dict[str, Array]:
        return self._native.run(graph, dict(feeds or {}))

    def run_async(self, graph: int, feeds: Feeds | None = None) -> Future[dict[str, Array]]:
        """Copies the feeds. Runs are made in the order of the calls."""
        queue = self._queues.setdefault(os.getpid(), ThreadPoolExecutor(1, "graphmill"))
        copies = {name: copy.deepcopy(viewed(feed)) for name, feed in dict(feeds or {}).items()}
        future = QueuedRun()
        queue.submit(future.make, functools.partial(self._native.run, graph, copies))
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        return future

    def train(
        self,
        graph: int,
        steps: int | None = None,
        *,
        data: Iterable[Feeds] | None = None,
        summary_every: int = 1,
        save: Callable[[int], object] | None = None,
        save_every: int = 0,
        should_stop: Callable[[int], bool] | None = None,
    ) -> TrainingResult:
        """Repeats the graph until its dataset or `data`, which has each step's feeds, ends.

        `save` gets the step number at the end, and after every `save_every` steps. `should_stop` gets the
        number of whole steps between steps. Ctrl-C lets the step finish, calls `save` and then raises.
        So does an exception from `data` or a callback, and a step that fails before its first update.
        Training that makes a variable infinite or NaN raises without `save`.
        """
        if steps is not None and steps < 0:
            raise ValueError(f"steps is {steps}")
        batches = map(dict, data if data is not None else ())
        callbacks = (None if data is None else lambda: next(batches, None), save, should_stop)
        most_steps = -1 if steps is None else steps
        return TrainingResult(*self._native.train(graph, most_steps, summary_every, save_every, callbacks))

    def cancel(self) -> None:
        """Stops the calls that are under way or waiting: training after its present step, runs at once."""
        for future in self._futures.copy():
            future.cancel()
        self._native.cancel()

    def release_memory(self) -> None:
        """Frees the working memory that no run is using. Variables and iterators stay."""
        self._native.release_memory()

    def on_summary(self, callback: Callable[[Summary], object] | None) -> None:
        """Replaces the function that gets the summaries of every way of running."""
        self._on_summary = callback
        # The collector cannot see a cycle that goes through the native session.
        reference = weakref.ref(self)

        def report(step: int, name: str, kind: _native.SummaryKind, value: Array) -> None:
            session = reference()
            if session is not None and session._on_summary is not None:
                session._on_summary(Summary(step, name, kind, value))

        self._native.on_summary(report if callback else None)

    @property
    def variables(self) -> list[Description]:
        """Those that have a value."""
        return [Description(*fields) for fields in self._native.variables()]

    def read(self, variable: str) -> Array:
        """A copy of the value."""
        return self._native.read(variable)

    def write(self, variable: str, value: ArrayLike) -> None:
        self._native.write(variable, value)

    def save_checkpoint(self, prefix: Path, *, overwrite: bool = False) -> None:
        """Without `overwrite`, it replaces only a checkpoint that the session has saved or started from."""
        self._native.save_checkpoint(encoded(prefix), bool(overwrite))

    def restore_checkpoint(self, prefix: Path) -> None:
        self._native.restore_checkpoint(encoded(prefix))
