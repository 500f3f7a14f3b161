"""TensorFlow's side of the race. Takes the same arguments and requests as worker.cpp."""

import os
import sys
import time
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

TRIAL_RUNS = 5


def milliseconds(function: Any, feed: dict[str, Any]) -> float:
    start = time.perf_counter()
    function(**feed)
    return (time.perf_counter() - start) * 1000


def fastest_form(signature: Any, feed: dict[str, Any]) -> Any:
    """The concrete function as saved, or frozen, which lets Grappler fold the weights into the layers."""
    forms = [signature, convert_variables_to_constants_v2(signature)]
    return min(forms, key=lambda form: min(milliseconds(form, feed) for _ in range(TRIAL_RUNS)))


def serve(folder: str, threads: str, *input_files: str) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(int(threads))
    # More would let TensorFlow use more threads in all than it is given.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    feeds = [{name: tf.constant(array) for name, array in np.load(file).items()} for file in input_files]
    model = tf.saved_model.load(folder)
    signature = model.signatures["serving_default"]
    function = fastest_form(signature, feeds[0])
    for line in sys.stdin:
        verb, arguments = line.rstrip("\n").split(maxsplit=1)
        if verb == "time":
            print(*(milliseconds(function, feeds[int(feed)]) for feed in arguments.split()), flush=True)
        else:
            feed, path = arguments.split(maxsplit=1)
            results = tf.nest.flatten(function(**feeds[int(feed)]))
            np.savez(path, **dict(zip(sorted(signature.structured_outputs), results, strict=True)))
            print(flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
