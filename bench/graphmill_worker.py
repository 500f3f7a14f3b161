"""Graphmill's side of a race in which a call from Python counts, as it does for the peers."""

import sys
from functools import partial

from serving import Loaded, serve
from transformer_models import Arrays


def load(model: str, threads: int, fetches: list[str], feed: Arrays, disabled: list[str]) -> Loaded:
    import graphmill

    compiled = graphmill.load(model, threads=threads, feed=list(feed), fetch=fetches, disable=disabled)
    return [output.name for output in compiled.outputs], partial(compiled.run, feed)


if __name__ == "__main__":
    # The package's folder and the parts to disable come before the usual arguments.
    sys.path.insert(0, sys.argv.pop(1))
    serve({"graphmill": partial(load, disabled=sys.argv.pop(1).split())})
