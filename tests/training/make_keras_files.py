"""Writes the SavedModels in files/ whose weights have two keys each, with TensorFlow and Keras."""

import shutil
from pathlib import Path

import keras
import tensorflow as tf


def layer(name: str, start: float) -> keras.layers.Layer:
    made = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(start), name=name)
    made.build([None, 1])
    return made


def trainer(attribute: str, depth: int, second_name: str, order: tuple[int, ...] = (3, 2, 1, 0)) -> tf.Module:
    """A step adds 1 and 2 to the first layer's kernel and bias, and 3 and 4 to the second's.

    The values are tracked again, in `order` and `depth` lists deep. What is nearer the root is exported last.
    """
    root = tf.Module()
    root.model = model = tf.Module()
    model.first, model.second = layer("first", 10), layer(second_name, 20)
    # It has the first layer's names and values, but is not trained.
    model.target = layer("first", 10)
    weights = model.first.weights + model.second.weights
    values = [weights[index].value for index in order]
    for _ in range(depth):
        values = [values]
    setattr(root, attribute, values)

    @tf.function(input_signature=[])
    def step():
        for number, weight in enumerate(weights, 1):
            weight.assign_add(tf.fill(weight.shape, float(number)))
        return {"target": model.target(tf.ones([1, 1]))}

    root.step = step
    return root


TRAINERS = {
    "values_last": ("a", 0, "second"),
    "keras_last": ("z", 3, "second"),
    "namesakes": ("a", 0, "first"),
    "scattered": ("a", 0, "first", (0, 2, 3, 1)),
}

if __name__ == "__main__":
    for name, arguments in TRAINERS.items():
        folder = Path(__file__).parent / "files" / name
        root = trainer(*arguments)
        tf.saved_model.save(root, folder, {"step": root.step})
        shutil.rmtree(folder / "assets")
        (folder / "fingerprint.pb").unlink()
