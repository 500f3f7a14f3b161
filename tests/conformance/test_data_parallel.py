"""Ranks that train TensorFlow's own graphs end where one process does with the combined batch."""

import keras
import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
ROWS = {
    "images": RANDOM.normal(size=(48, 6, 6, 2)).astype(np.float32),
    "words": RANDOM.integers(0, 11, (48, 5)).astype(np.int32),
    "labels": RANDOM.integers(0, 3, 48).astype(np.int32),
}


def weights(name, *shape):
    values = np.random.default_rng(len(name)).normal(0, 0.3, shape).astype(np.float32)
    return v1.get_variable(name, initializer=values)


def losses(features, labels):
    logits = tf.nn.bias_add(features @ weights("out", features.shape[1], 3), weights("bias", 3))
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def convolved(rows):
    return tf.nn.conv2d(rows["images"], weights("filters", 3, 3, 2, 4), 1, "SAME")


def pooled(features):
    return tf.reshape(tf.nn.max_pool2d(tf.nn.relu(features), 2, 2, "VALID"), [-1, 36])


def cnn_with_weight_decay(rows):
    loss = tf.reduce_mean(losses(pooled(convolved(rows)), rows["labels"]))
    return loss + 0.1 * tf.add_n([tf.nn.l2_loss(variable) for variable in v1.trainable_variables()])


def batch_norm(rows):
    features = convolved(rows)
    mean, variance = tf.nn.moments(features, [0, 1, 2])
    moving = v1.get_variable("moving", initializer=tf.ones(4), trainable=False)
    with tf.control_dependencies([moving.assign_sub(0.1 * (moving - variance))]):
        features = tf.nn.batch_normalization(features, mean, variance, None, weights("scale", 4), 1e-3)
    return tf.reduce_mean(losses(pooled(features), rows["labels"]))


def embedded(rows):
    return tf.nn.embedding_lookup(weights("table", 11, 4), rows["words"])


def embedding_with_masked_loss(rows):
    each = losses(tf.reduce_mean(embedded(rows), 1), rows["labels"])
    return v1.losses.compute_weighted_loss(each, tf.cast(rows["words"][:, 0] > 2, tf.float32))


def recurrent(rows):
    steps = tf.transpose(embedded(rows), [1, 0, 2])
    kernel, shift = weights("kernel", 8, 4), weights("shift", 4)
    states = tf.scan(lambda state, x: tf.tanh(tf.concat([state, x], 1) @ kernel + shift), steps)
    return tf.reduce_mean(losses(states[-1], rows["labels"]))


def summed_loss_and_metrics(rows):
    features = pooled(convolved(rows))
    each = losses(features, rows["labels"])
    _, update = v1.metrics.mean(each)
    with tf.control_dependencies([update]):
        return tf.reduce_sum(each) + tf.reduce_mean(tf.square(weights("spare", 4, 12)))


def fused_batch_norm(rows):
    features, _, variance = v1.nn.fused_batch_norm(convolved(rows), weights("scale", 4), weights("shift", 4))
    moving = v1.get_variable("moving", initializer=tf.ones(4), trainable=False)
    with tf.control_dependencies([moving.assign_sub(0.1 * (moving - variance))]):
        return v1.losses.compute_weighted_loss(losses(pooled(features), rows["labels"]))


def critic(rows):
    """The gradient of the mean passes through a product before it meets an example."""
    scores = pooled(convolved(rows)) @ weights("out", 36, 1) + weights("bias", 1)
    return tf.reduce_mean(scores) + tf.nn.l2_loss(scores) / tf.cast(tf.shape(scores)[0], tf.float32)


def write_graph(path, network, optimiser, batch, is_fixed, most_norm=0.3):
    with tf.Graph().as_default() as graph:
        count = 48 if is_fixed else 41
        data = tf.data.Dataset.from_tensor_slices(ROWS).take(count).batch(batch, drop_remainder=is_fixed)
        loss = network(v1.data.make_one_shot_iterator(data).get_next())
        gradients, variables = zip(*optimiser.compute_gradients(loss), strict=True)
        clipped, _ = tf.clip_by_global_norm(gradients, most_norm)
        update = optimiser.apply_gradients(
            zip(clipped, variables, strict=True), v1.train.create_global_step()
        )
        tf.group(update, name="step")
        v1.variables_initializer(v1.global_variables() + v1.local_variables())
    path.write_bytes(graph.as_graph_def().SerializeToString())


def check(graphmill, ranks, shared, combined):
    done = graphmill.on_ranks(ranks, "train", *shared, "--data-parallel", "-o", "found.npz")
    assert done.returncode == 0, done.stderr
    graphmill.text("train", *combined, "-o", "wanted.npz")
    with np.load(graphmill.folder / "found.npz") as found, np.load(graphmill.folder / "wanted.npz") as wanted:
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], atol=1e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize(
    ("network", "optimiser"),
    [
        (cnn_with_weight_decay, lambda: v1.train.MomentumOptimizer(0.1, 0.9)),
        (batch_norm, lambda: v1.train.GradientDescentOptimizer(0.5)),
        (embedding_with_masked_loss, lambda: v1.train.AdamOptimizer(0.05, epsilon=1e-3)),
        (embedding_with_masked_loss, lambda: v1.train.GradientDescentOptimizer(0.5)),
        (recurrent, lambda: v1.train.AdagradOptimizer(0.3)),
        (summed_loss_and_metrics, lambda: v1.train.GradientDescentOptimizer(0.5)),
        (fused_batch_norm, lambda: v1.train.GradientDescentOptimizer(0.5)),
        (critic, lambda: v1.train.GradientDescentOptimizer(0.1)),
    ],
)
def test_tensorflow_1_with_clipping_by_global_norm(graphmill, network, optimiser, is_fixed):
    for batch in (4, 12):
        write_graph(graphmill.folder / f"{batch}.pb", network, optimiser(), batch, is_fixed)
    flags = ["--init", "init", "--step", "step"]
    check(graphmill, 3, ["4.pb", *flags], ["12.pb", *flags])


# Of the errors [batch, 4] and the batch's size. At a batch of 4, only their axes tell the two sizes apart.
REDUCTIONS = {
    "sum": lambda errors, _: tf.reduce_sum(errors),
    "mean of sums": lambda errors, _: tf.reduce_mean(tf.reduce_sum(errors, 1)),
    "sum of means": lambda errors, _: tf.reduce_sum(tf.reduce_mean(errors, 1)),
    "sum of means over the batch": lambda errors, _: tf.reduce_sum(tf.reduce_mean(errors, 0)),
    "mean of sums over the batch": lambda errors, _: tf.reduce_mean(tf.reduce_sum(errors, 0)),
    "root of a mean": lambda errors, _: tf.sqrt(tf.reduce_mean(errors)),
    "mean and sum": lambda errors, _: tf.reduce_mean(errors) + tf.reduce_sum(tf.abs(errors)),
    "L2 loss": lambda errors, _: tf.nn.l2_loss(errors),
    "sum of powers": lambda errors, _: tf.reduce_sum(errors**2),
    "terms over the size": lambda errors, _: tf.reduce_sum(errors / rows_of(errors)),
    "squares of means by hand": lambda errors, _: tf.reduce_sum(
        (tf.reduce_sum(errors, 0) / rows_of(errors)) ** 2
    ),
    "with a penalty": lambda errors, _: (
        (tf.nn.l2_loss(weights("spare", 3)) + tf.reduce_sum(errors)) / rows_of(errors)
    ),
    "a weight in a variable": lambda errors, _: tf.Variable(0.3, trainable=False) * tf.reduce_mean(errors),
    "Keras's mean": lambda errors, _: keras.losses.Huber()(errors, tf.zeros_like(errors)),
    "Keras's sum": lambda errors, _: keras.losses.MeanSquaredError("sum")(errors, tf.zeros_like(errors)),
    "TensorFlow 1's mean": lambda errors, _: v1.losses.mean_squared_error(errors, tf.zeros_like(errors)),
    "TensorFlow 1's sum": lambda errors, _: v1.losses.mean_squared_error(
        errors, tf.zeros_like(errors), reduction="weighted_sum"
    ),
}
# Each gives the same graph as some loss that means something else for the combined batch.
UNPROVED = {
    "a weight over the size": lambda errors, size: tf.reduce_sum(errors) * (0.3 / size),
    "beside a mean": lambda errors, size: tf.reduce_mean(errors) + 0.3 / size * tf.reduce_sum(tf.abs(errors)),
    "two factors": lambda errors, size: (50 / size) * tf.reduce_sum(errors) * 0.003,
    "a guarded size": lambda errors, size: tf.reduce_sum(errors) / (size + 1e-3),
    "a product that averages": lambda errors, size: tf.reduce_sum(tf.ones([1, size]) / size @ errors[:, :3]),
    "one less than the size": lambda errors, size: tf.reduce_sum(errors) / (size - 1),
    "a mean times the size": lambda errors, size: tf.reduce_mean(errors) * size,
    "a number that equals the size": lambda errors, _: tf.reduce_sum(errors) / 4,
    "a half": lambda errors, size: (2 / size) * tf.reduce_sum(errors),
    "a two": lambda errors, size: (8 / size) * tf.reduce_sum(errors),
    "a factor on the terms": lambda errors, size: tf.reduce_sum(errors * (0.3 / size)),
    "the other axis": lambda errors, _: tf.reduce_sum(errors) / tf.cast(tf.shape(errors)[1], tf.float32),
    "a penalty over the size": lambda errors, _: (
        tf.reduce_mean(errors) + tf.nn.l2_loss(weights("spare", 3)) / rows_of(errors)
    ),
}
STEP = ["--init", "init", "--step", "step"]


def rows_of(errors):
    return tf.cast(tf.shape(errors)[0], tf.float32)


def write_regression(graphmill, reduce, batch, keeps_loss):
    def network(rows):
        pixels = tf.reshape(rows["images"], [-1, 72])
        loss = reduce(tf.square(tf.tanh(pixels @ weights("out", 72, 4)) - pixels[:, :4]), batch)
        last = v1.get_variable("last", initializer=0.0, trainable=False)
        with tf.control_dependencies([last.assign(loss)] if keeps_loss else []):
            return tf.identity(loss)

    optimiser = v1.train.GradientDescentOptimizer(0.01)
    write_graph(graphmill.folder / f"{batch}.pb", network, optimiser, batch, True, most_norm=1e4)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_loss_over_a_fixed_batch(graphmill, reduction):
    for batch in (4, 8):
        write_regression(graphmill, REDUCTIONS[reduction], batch, keeps_loss=True)
    check(graphmill, 2, ["4.pb", *STEP], ["8.pb", *STEP])


@pytest.mark.parametrize("reduction", UNPROVED)
def test_the_gradient_of_a_loss_that_may_hide_the_size_is_refused(graphmill, reduction):
    write_regression(graphmill, UNPROVED[reduction], 4, keeps_loss=False)
    assert "computed from that size" in graphmill.error("train", "4.pb", *STEP, "--data-parallel")


LAYERS = {
    "images": lambda: [
        keras.layers.Conv2D(4, 3, kernel_regularizer="l2"),
        keras.layers.BatchNormalization(),
        keras.layers.ReLU(),
        keras.layers.GlobalAveragePooling2D(),
    ],
    "words": lambda: [keras.layers.Embedding(11, 4), keras.layers.LSTM(4), keras.layers.LayerNormalization()],
}


def save_keras(folder, key, batch):
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    rows = ROWS[key]
    trainer = tf.Module()
    model = keras.Sequential(
        [keras.Input(rows.shape[1:], dtype=rows.dtype), *LAYERS[key](), keras.layers.Dense(3)]
    )
    optimiser = keras.optimizers.AdamW(0.02, clipnorm=0.1, epsilon=1e-3)
    optimiser.build(model.trainable_variables)
    metric = keras.metrics.SparseCategoricalAccuracy()
    trainer.parts = [variable.value for part in (model, optimiser, metric) for variable in part.variables]

    @tf.function(
        input_signature=[
            tf.TensorSpec([batch, *rows.shape[1:]], rows.dtype),
            tf.TensorSpec([batch], tf.int32),
        ]
    )
    def train(x, y):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(y, logits) + sum(model.losses)
        optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        metric.update_state(y, logits)
        return {"loss": loss}

    tf.saved_model.save(trainer, str(folder), {"train": train})


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("key", LAYERS)
def test_keras_with_clipnorm_and_a_metric(graphmill, key, is_fixed):
    shared, combined = (4, 8) if is_fixed else (None, None)
    for batch in {shared, combined}:
        save_keras(graphmill.folder / f"saved_{batch}", key, batch)
    count = 48 if is_fixed else 43
    np.savez(graphmill.folder / "rows.npz", x=ROWS[key][:count], y=ROWS["labels"][:count])
    flags = ["--step", "train", "--data", "rows.npz", "--epochs", "2", "--shuffle", "1", "--batch"]
    check(graphmill, 2, [f"saved_{shared}", *flags, "4"], [f"saved_{combined}", *flags, "8"])
