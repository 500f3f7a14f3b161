"""Writes files/model.pb with TensorFlow.

files/version_1.* is what release 0.1 saved after 7 steps of that graph. It is never written again: every
later release has to go on from it.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def build() -> None:
    """Ten shuffled rows in batches of four, for ten epochs: 30 steps. `x` and `y` may also be fed."""
    rows = np.arange(30, dtype=np.float32).reshape(10, 3) / 30
    dataset = tf.data.Dataset.from_tensor_slices((rows, rows.sum(1, keepdims=True)))
    iterator = v1.data.make_initializable_iterator(dataset.shuffle(6, seed=1).batch(4).repeat(10).prefetch(2))
    x, y = (tf.identity(part, name) for part, name in zip(iterator.get_next(), "xy", strict=True))
    weights = v1.get_variable("weights", initializer=tf.constant([[0.5], [-0.5], [0.25]]))
    loss = tf.reduce_mean(tf.square(tf.matmul(tf.nn.dropout(x, 0.25, seed=2), weights) - y), name="cost")
    ticks = v1.get_variable("ticks", initializer=0)
    seen = v1.get_variable("seen", initializer=0.0)
    update = v1.train.MomentumOptimizer(0.05, 0.5).minimize(loss, v1.train.get_or_create_global_step())
    tick = ticks.assign_add(1, read_value=False, name="tick")
    tf.group(update, tick, seen.assign(seen * 0.5 + tf.reduce_sum(y)), name="step")

    v1.summary.scalar("loss", loss)
    v1.summary.scalar("ticks_before", ticks)
    v1.summary.histogram("spread", tf.concat([weights[:, 0], [np.nan, np.inf]], 0))
    v1.summary.image("picture", tf.reshape(tf.constant([0.0, 1, 2, 4]), [1, 2, 2, 1]), max_outputs=1)
    v1.summary.text("note", tf.constant("so far, so good"))
    v1.summary.scalar("needs_feed", v1.placeholder(tf.float32, [], name="extra") + loss)
    v1.summary.scalar("needs_update", seen.assign_add(100.0, name="bump"))
    v1.summary.scalar("needs_batch", tf.reduce_sum(iterator.get_next(name="another")[1]))
    v1.summary.merge_all()
    v1.global_variables_initializer()


if __name__ == "__main__":
    with tf.Graph().as_default() as graph:
        build()
    (Path(__file__).parent / "files/model.pb").write_bytes(graph.as_graph_def().SerializeToString())
