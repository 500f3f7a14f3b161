"""Ways in which TensorFlow 2 saves state, beyond those of the small files in tests/tensorflow."""

import numpy as np
import tensorflow as tf
from numpy.testing import assert_array_equal
from tensorflow.python.distribute.sharded_variable import ShardedVariable


def check(graphmill, model, compute, x, **options):
    function = tf.function(lambda x: {"y": compute(x)}, input_signature=[tf.TensorSpec(x.shape, x.dtype)])
    folder = str(graphmill.folder / "saved")
    tf.saved_model.save(model, folder, function, tf.saved_model.SaveOptions(**options))
    wanted = function(x)["y"].numpy()
    for mode in ([], ["--reference"]):
        assert_array_equal(graphmill.run("saved", {"x": x}, *mode)["y"], wanted, strict=True)


def test_variables_of_one_name_stay_apart(graphmill):
    model = tf.Module()
    model.terms = [tf.Variable(value, name="term") for value in (2.0, 3.0, 5.0)]
    check(graphmill, model, lambda x: x * tf.stack(model.terms), np.ones(3, np.float32))


def test_a_mutable_table_is_restored(graphmill):
    model = tf.Module()
    model.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    model.table.insert(np.array([4, 9]), [0.5, 2.5])
    check(graphmill, model, model.table.lookup, np.array([9, 1, 4]))


def test_a_sharded_variable_is_restored(graphmill):
    model = tf.Module()
    parts = np.split(np.arange(40000, dtype=np.float32).reshape(-1, 2), [100, 9000])
    model.rows = ShardedVariable([tf.Variable(part) for part in parts])
    check(
        graphmill, model, lambda x: tf.gather(tf.convert_to_tensor(model.rows), x), np.array([0, 100, 19999])
    )


def test_a_variable_that_is_split_over_data_files_is_joined(graphmill):
    model = tf.Module()
    model.rows = tf.Variable(np.arange(6000, dtype=np.float32).reshape(10, 20, 30))
    policy = tf.train.experimental.MaxShardSizePolicy(5000)
    check(
        graphmill,
        model,
        lambda x: model.rows + x,
        np.ones(1, np.float32),
        experimental_sharding_callback=policy,
    )
