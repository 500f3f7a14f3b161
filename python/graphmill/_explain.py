"""What the compiler made of a model."""

import json
from dataclasses import dataclass, field
from typing import Any, Unpack

from graphmill import _native
from graphmill._options import Options, encoded, settings_for
from graphmill._types import Feeds, Path


@dataclass(frozen=True)
class Explanation:
    """Comes from `explain`. Printing it prints the text."""

    text: str = field(repr=False)
    """What `graphmill explain` prints."""
    data: dict[str, Any] = field(repr=False)
    """What it prints with --json."""
    page: str = field(repr=False)
    """The HTML that it writes with -o. Save it as UTF-8."""

    def __str__(self) -> str:
        return self.text


def explain(
    model: Path,
    feeds: Feeds | None = None,
    *,
    profile: bool = False,
    runs: int = 20,
    **options: Unpack[Options],
) -> Explanation:
    """Compiles the model, and plans its memory for the feeds. Those that are left out are made up.

    With `profile`, the model is run `runs` times after a warm-up, and each step gets its cost.
    """
    if runs < 1:
        raise ValueError(f"runs must be at least 1, but is {runs}")
    text, data, page = _native.explain(
        encoded(model), dict(feeds or {}), runs if profile else 0, settings_for(options)
    )
    return Explanation(text, json.loads(data), page)
