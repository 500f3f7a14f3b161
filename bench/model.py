"""What the benchmark knows about one of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from transformer_models import Arrays

Table = Literal[
    "real", "keras", "main", "shapes", "int8", "small", "overhead", "exports", "frozen", "saved", "training"
]


@dataclass(frozen=True)
class Model:
    table: Table
    # Takes the path to write, after that of the source if there is one. Without it, the file is the source's,
    # or else a SavedModel that tensorflow_models.py writes.
    write: Callable[..., object] | None
    inputs: Callable[[], Arrays]
    # The name of the model that this one is made from.
    source: str | None = None
    # Of other shapes, on which only the answers are compared.
    other_inputs: tuple[Callable[[], Arrays], ...] = ()
    # Empty for the model's own outputs.
    fetches: tuple[str, ...] = ()
    is_quantised: bool = False
    # Never timed or profiled while Graphmill is being tuned.
    is_held_out: bool = False
    # Values whose rounding errors the later nodes magnify. The answer is compared in parts, cut there.
    cuts: tuple[str, ...] = ()

    @property
    def trains(self) -> bool:
        """Whether a run is a step that changes the variables."""
        return self.table == "training"

    @property
    def is_brief(self) -> bool:
        """Whether the cost of a call from Python shows in a run."""
        return self.table in ("small", "frozen", "overhead", "keras")

    @property
    def fills_machine(self) -> bool:
        """Whether its speed can be set against the processor's float32 peak."""
        return self.table in ("main", "shapes")
