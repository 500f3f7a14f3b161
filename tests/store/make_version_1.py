"""Made version_1.gmill, and TensorFlow's results for it in version_1.npz.

Every later release must open that very file, so do not run this again.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
FOLDER = Path(__file__).resolve().parent


def outputs() -> dict[str, tf.Tensor]:
    random = np.random.default_rng(0)
    image = v1.placeholder(tf.float32, [None, 5, 5, 4], "image")
    words = v1.placeholder(tf.string, [None], "words")
    filters = v1.Variable(random.standard_normal((3, 3, 4, 4), np.float32), name="filters")
    calls = v1.Variable(41, name="calls")
    entries = tf.lookup.KeyValueTensorInitializer(["one", "two"], tf.constant([1, 2], tf.int64))
    features = tf.nn.relu(tf.nn.conv2d(image, filters, 1, "SAME"))
    _, halved = tf.while_loop(lambda trip, _: trip < 3, lambda trip, x: (trip + 1, x / 2), (0, features))
    return {
        "halved": tf.identity(halved, "halved"),
        "ids": tf.identity(tf.lookup.StaticHashTable(entries, -1).lookup(words), "ids"),
        "count": tf.identity(calls.assign_add(1), "count"),
    }


def main() -> None:
    image = np.random.default_rng(1).standard_normal((2, 5, 5, 4), np.float32)
    feeds = {"image": image, "words": np.array([b"two", b"three", b"one"])}
    with tf.Graph().as_default() as graph, v1.Session() as session, tempfile.TemporaryDirectory() as scratch:
        fetches = outputs()
        session.run(tf.group(v1.global_variables_initializer(), v1.tables_initializer(), name="start"))
        results = session.run(fetches, {f"{name}:0": value for name, value in feeds.items()})
        np.savez(FOLDER / "version_1.npz", **feeds, **results)
        source = Path(scratch, "model.pb")
        source.write_bytes(graph.as_graph_def().SerializeToString())
        flags = ["--init", "start", *(f"--fetch={name}" for name in fetches)]
        binary = FOLDER.parents[1] / "build" / "release" / "graphmill"
        subprocess.run([binary, "compile", source, *flags, "-o", FOLDER / "version_1.gmill"], check=True)


if __name__ == "__main__":
    main()
