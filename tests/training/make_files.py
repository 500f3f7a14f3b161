"""Writes files/model.pb, files/unseeded.pb and files/moving.pb with TensorFlow.

Release 0.1 wrote these, which are never written again, since every later release has to go on from them:
- files/version_1.*, after 7 steps of model.pb.
- files/version_1_filling.* and version_1_cached.*, after 2 steps of unseeded.pb on one thread and 40 on two.
- files/version_1_moving.*, after 20 steps of moving.pb.
- files/version_1_unseeded.gmill, from unseeded.pb, with the init node `begin` and the fetches that draw.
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


def build_unseeded() -> None:
    """Each fetch draws in another way. The step's endless pipeline holds rows of lines.txt in every kind of
    buffer, and `digest` depends on all that it has given, and in which order."""
    Dataset = tf.data.Dataset  # noqa: N806

    def noise(*_: tf.Tensor) -> tf.Tensor:
        return tf.random.uniform([], maxval=1000, dtype=tf.int64)

    def reader(dataset: tf.data.Dataset, name: str) -> tf.Operation:
        iterator = v1.data.make_initializable_iterator(dataset)
        tf.identity(iterator.get_next(), name)
        return iterator.initializer

    tf.identity(tf.random.normal([20]), "normal")
    tf.identity(tf.random.shuffle(tf.range(20)), "permuted")
    tf.identity(tf.random.uniform([3], seed=7), "seeded")
    starts = [
        reader(Dataset.range(1000).shuffle(1000).repeat().batch(20), "shuffled"),
        reader(Dataset.range(1).repeat().map(noise).batch(20), "mapped"),
        reader(
            Dataset.range(1).repeat().flat_map(lambda _: Dataset.range(20).shuffle(20)).batch(20), "inner"
        ),
    ]
    tf.group(starts, name="begin")

    rows = tf.data.TextLineDataset("lines.txt").cache().shuffle(7).repeat()
    rows = rows.map(lambda line: (line, noise())).shuffle(5, seed=1)
    rows = rows.group_by_window(lambda _, number: number % 3, lambda _, group: group.batch(2), 4).unbatch()
    rows = rows.window(3, 2).flat_map(lambda *parts: Dataset.zip(parts)).batch(3)
    iterator = v1.data.make_initializable_iterator(rows)
    lines, numbers = iterator.get_next()
    digest = v1.get_variable("digest", initializer=tf.constant(0, tf.int64))
    taken = (tf.strings.to_hash_bucket_fast(lines, 10**6) + numbers) * [1, 2, 3]
    tf.group(digest.assign((digest * 31 + tf.reduce_sum(taken) + noise()) % (10**9 + 7)), name="train")
    tf.group(digest.initializer, iterator.initializer, name="init")


def build_moving() -> None:
    """The pipeline's functions read `level`, which has 8 KB, and which each step changes."""
    level = v1.get_variable("level", initializer=tf.zeros([1000], tf.int64))

    def number_of(line: tf.Tensor) -> tf.Tensor:
        return tf.strings.to_hash_bucket_fast(line, 1000) + 37 * tf.reduce_max(level)

    rows = tf.data.TextLineDataset("lines.txt").cache().shuffle(4).repeat()
    rows = rows.filter(lambda line: number_of(line) % 3 > 0).map(lambda line: (line, number_of(line)))
    rows = rows.shuffle(7).group_by_window(lambda _, number: number % 2, lambda _, group: group.batch(3), 6)
    rows = rows.unbatch().window(3, 2).flat_map(lambda *parts: tf.data.Dataset.zip(parts)).batch(2)
    iterator = v1.data.make_initializable_iterator(rows)
    taken = tf.reduce_sum(iterator.get_next()[1] * [1, 2])
    digest = v1.get_variable("digest", initializer=tf.constant(0, tf.int64))
    with tf.control_dependencies([taken]):
        rise = level.assign_add(tf.ones([1000], tf.int64))
    tf.group(digest.assign((digest * 31 + taken) % (10**9 + 7)), rise, name="train")
    tf.group(v1.global_variables_initializer(), iterator.initializer, name="begin")


if __name__ == "__main__":
    for name, make in {"model": build, "unseeded": build_unseeded, "moving": build_moving}.items():
        with tf.Graph().as_default() as graph:
            make()
        (Path(__file__).parent / f"files/{name}.pb").write_bytes(graph.as_graph_def().SerializeToString())
