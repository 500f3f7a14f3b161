"""What the peers' worker processes share. They take the arguments and requests of worker.cpp."""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from transformer_models import Arrays

TRIAL_SECONDS = 0.3

Call = Callable[[], Any]
# The names of the outputs, and a call that gives them in that order.
Loaded = tuple[list[str], Call]
# Takes the model's path, the threads, the fetches and the inputs.
Loader = Callable[[str, int, list[str], Arrays], Loaded]


def milliseconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def best_milliseconds(call: Call) -> float:
    call()
    times = [milliseconds(call), milliseconds(call)]
    while sum(times) < TRIAL_SECONDS * 1000:
        times.append(milliseconds(call))
    return min(times)


def fastest_call(calls: list[Call]) -> Call:
    """Chooses among a peer's settings. A lone one is not tried, since it may be a step that trains."""
    return min(calls, key=best_milliseconds) if len(calls) > 1 else calls[0]


def memory_bytes(field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    assert found
    return int(found[1]) * 1024


def serve(loaders: dict[str, Loader]) -> None:
    """The first argument is a key of `loaders`. There is one set of inputs."""
    job, model, threads, fetches, input_file = sys.argv[1:]
    # Python and NumPy are not held against a peer.
    before = memory_bytes("VmRSS")
    names, call = loaders[job](model, int(threads), fetches.split(), dict(np.load(input_file)))
    for line in sys.stdin:
        verb, _, arguments = line.rstrip("\n").partition(" ")
        if verb == "time":
            print(*[milliseconds(call) for _ in arguments.split()], flush=True)
        elif verb == "peak":
            print(memory_bytes("VmHWM") - before, flush=True)
        else:
            results = call()
            values = [results[name] for name in names] if isinstance(results, dict) else results
            np.savez(arguments.split(maxsplit=1)[1], **dict(zip(names, values, strict=True)))
            print(flush=True)
