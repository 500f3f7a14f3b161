"""TensorFlow's side of the race."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from serving import Call, Loaded, fastest_call, serve
from transformer_models import Arrays

# What `inter_op_parallelism_threads` takes for running all ops on the caller's thread.
ON_CALLER = -1


def load_function(folder: str, threads: int, _fetches: list[str], feed: Arrays, may_freeze: bool) -> Loaded:
    """The concrete function as saved, or frozen, which lets Grappler fold the weights into the layers."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    # More would let TensorFlow use more threads in all than it is given.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tensors = tf.nest.map_structure(tf.constant, feed)
    model = tf.saved_model.load(folder)
    signature = model.signatures["serving_default"]
    # The variables live only as long as the model does.
    signature.model = model
    forms = [signature]
    # A frozen function loses its lookup tables, which are the resources that are no variables.
    resources = sum(captured.dtype == tf.resource for captured in signature.captured_inputs)
    if may_freeze and resources == len(signature.variables):
        forms.append(convert_variables_to_constants_v2(signature))
    calls: list[Call] = [partial(form, **tensors) for form in forms]
    return sorted(signature.structured_outputs), fastest_call(calls)


def start_session(threads: int, side_by_side: int) -> Any:
    import tensorflow as tf

    settings = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=side_by_side,
        # Otherwise the process's first session decides for all.
        use_per_session_threads=side_by_side != ON_CALLER,
    )
    return tf.compat.v1.Session(graph=tf.Graph(), config=settings)


def callable_of(session: Any, feed: Arrays, fetches: list[str]) -> Call:
    """A session's private callable has the least overhead of TensorFlow's ways in."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    options = CallableOptions(feed=list(feed), fetch=fetches)
    return partial(session._make_callable_from_options(options), *feed.values())


def load_step(folder: str, threads: int, _fetches: list[str], feed: Arrays) -> Loaded:
    import tensorflow as tf

    session = start_session(threads, ON_CALLER)
    with session.graph.as_default():
        signature = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
    outputs = sorted(signature.outputs)
    tensors = {signature.inputs[name].name: array for name, array in feed.items()}
    return outputs, callable_of(session, tensors, [signature.outputs[name].name for name in outputs])


def load_frozen(file: str, threads: int, fetches: list[str], feed: Arrays) -> Loaded:
    """On the caller's thread, or with ops side by side, whichever is faster."""
    import tensorflow as tf

    calls = []
    for side_by_side in (ON_CALLER, threads):
        session = start_session(threads, side_by_side)
        with session.graph.as_default():
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(file).read_bytes()), name="")
        calls.append(callable_of(session, feed, fetches))
    return fetches, fastest_call(calls)


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    serve(
        {
            "frozen": load_frozen,
            "function": partial(load_function, may_freeze=True),
            "train-function": partial(load_function, may_freeze=False),
            "train-session": load_step,
        }
    )
