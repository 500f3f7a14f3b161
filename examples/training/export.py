"""Exports an untrained network for handwritten digits, with its training step and data, beside this script.

graph.pb   takes `image` [batch, 8, 8] with ink from 0 to 16 and `label` [batch]; has the nodes `init`
           and `step`, and the tensors `loss`, `accuracy` and `digit`
train.npz  1437 images with their labels
test.npz   360 others

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), in the copy that scikit-learn bundles. The script needs TensorFlow and
scikit-learn.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

FOLDER = Path(__file__).parent
HELD_OUT = 360
MOST_INK = 16
HIDDEN = 64
v1 = tf.compat.v1


def dense(name: str, inputs: tf.Tensor, width: int) -> tf.Tensor:
    weights = v1.get_variable(f"{name}/weights", [inputs.shape[1], width])
    bias = v1.get_variable(f"{name}/bias", [width], initializer=v1.zeros_initializer())
    v1.summary.histogram(f"{name}/histogram", weights)
    return tf.matmul(inputs, weights) + bias


def build() -> None:
    v1.set_random_seed(0)
    image = v1.placeholder(tf.float32, [None, 8, 8], name="image")
    label = v1.placeholder(tf.int64, [None], name="label")
    hidden = tf.nn.relu(dense("hidden", tf.reshape(image, [-1, 64]) / MOST_INK, HIDDEN))
    logits = dense("output", hidden, 10)
    digit = tf.argmax(logits, 1, name="digit")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits), name="loss")
    accuracy = tf.reduce_mean(tf.cast(tf.equal(digit, label), tf.float32), name="accuracy")
    v1.summary.scalar("training/loss", loss)
    v1.summary.scalar("training/accuracy", accuracy)
    update = v1.train.AdamOptimizer(3e-3).minimize(loss, v1.train.get_or_create_global_step())
    tf.group(update, name="step")
    v1.global_variables_initializer()


def main() -> None:
    with tf.Graph().as_default() as graph:
        build()
    (FOLDER / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8), digits.target.astype(np.uint8)
    np.savez_compressed(FOLDER / "train.npz", image=images[:-HELD_OUT], label=labels[:-HELD_OUT])
    np.savez_compressed(FOLDER / "test.npz", image=images[-HELD_OUT:], label=labels[-HELD_OUT:])


if __name__ == "__main__":
    main()
