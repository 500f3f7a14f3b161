"""A contender that is called from Python, and serves one case after another.

It takes the requests `time` and `save` of worker.cpp, and `open MODEL`, which replies with what went
wrong, if anything. The inputs and the names of the fetches lie beside the model.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from serving import Loaded, Loader, milliseconds
from sweep.case import Array


def load_graphmill(model: str, threads: int, fetches: list[str], feed: dict[str, Array]) -> Loaded:
    from graphmill_worker import load

    return load(model, threads, fetches, feed, disabled=[])


def load_onnx_runtime(model: str, threads: int, fetches: list[str], feed: dict[str, Array]) -> Loaded:
    from onnx_runtime import start_session

    return fetches, partial(start_session(model, threads).run, fetches, feed)


LOADERS: dict[str, Loader] = {"Graphmill": load_graphmill, "ONNX": load_onnx_runtime}


def storable(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(str) if array.dtype == object else array


def serve(load: Loader, threads: int) -> None:
    for line in sys.stdin:
        verb, _, arguments = line.rstrip("\n").partition(" ")
        reply = ""
        try:
            if verb == "open":
                model = Path(arguments)
                with np.load(model.with_name("inputs.npz")) as archive:
                    feed = {
                        name: a.astype(object) if a.dtype.kind == "U" else a for name, a in archive.items()
                    }
                names, call = load(str(model), threads, model.with_name("fetches").read_text().split(), feed)
                first = call()
            elif verb == "time":
                reply = " ".join([str(milliseconds(call)) for _ in arguments.split()])
            else:
                values = [first[name] for name in names] if isinstance(first, dict) else first
                arrays = {name: storable(value) for name, value in zip(names, values, strict=True)}
                np.savez(arguments.split(maxsplit=1)[1], allow_pickle=False, **arrays)
        except Exception as error:
            reply = " ".join(repr(error).split())
        print(reply, flush=True)


if __name__ == "__main__":
    serve(LOADERS[sys.argv[1]], int(sys.argv[2]))
