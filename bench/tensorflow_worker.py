"""TensorFlow's side of the race. Takes a key of LOADERS, then the arguments and requests of worker.cpp."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

TRIAL_RUNS = 5


# The names of the outputs, and for each set of inputs a call that gives them in that order.
Loaded = tuple[list[str], list[Callable[[], Any]]]


def milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def load_function(folder: str, threads: int, feeds: list[dict[str, Any]], may_freeze: bool) -> Loaded:
    """The concrete function as saved, or frozen, which lets Grappler fold the weights into the layers."""
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    # More would let TensorFlow use more threads in all than it is given.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tensors = tf.nest.map_structure(tf.constant, feeds)
    model = tf.saved_model.load(folder)
    signature = model.signatures["serving_default"]
    # The variables live only as long as the model does.
    signature.model = model
    function = signature
    if may_freeze:
        function = min(
            [signature, convert_variables_to_constants_v2(signature)],
            key=lambda form: min(milliseconds(partial(form, **tensors[0])) for _ in range(TRIAL_RUNS)),
        )
    return sorted(signature.structured_outputs), [partial(function, **feed) for feed in tensors]


def load_step(folder: str, threads: int, feeds: list[dict[str, Any]]) -> Loaded:
    """A session's callable on the caller's thread, which has the least overhead of TensorFlow's ways in."""
    settings = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=-1)
    session = tf.compat.v1.Session(graph=tf.Graph(), config=settings)
    with session.graph.as_default():
        signature = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
    inputs, outputs = sorted(signature.inputs), sorted(signature.outputs)
    options = CallableOptions(
        feed=[signature.inputs[name].name for name in inputs],
        fetch=[signature.outputs[name].name for name in outputs],
    )
    step = session._make_callable_from_options(options)
    return outputs, [partial(step, *(feed[name] for name in inputs)) for feed in feeds]


LOADERS: dict[str, Callable[[str, int, list[dict[str, Any]]], Loaded]] = {
    "infer": partial(load_function, may_freeze=True),
    "train-function": partial(load_function, may_freeze=False),
    "train-session": load_step,
}


def serve(job: str, folder: str, threads: str, *input_files: str) -> None:
    names, calls = LOADERS[job](folder, int(threads), [dict(np.load(file)) for file in input_files])
    for line in sys.stdin:
        verb, arguments = line.rstrip("\n").split(maxsplit=1)
        if verb == "time":
            print(*(milliseconds(calls[int(feed)]) for feed in arguments.split()), flush=True)
        else:
            feed, path = arguments.split(maxsplit=1)
            np.savez(path, **dict(zip(names, tf.nest.flatten(calls[int(feed)]()), strict=True)))
            print(flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
