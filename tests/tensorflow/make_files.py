"""Makes the models in files/ with TensorFlow. Run it again only to change them."""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
BIAS = np.array([10, 20, 30], np.float32)
# Offsets of 64 and more take a second byte in a partition's key.
EMBEDDING = np.arange(450, dtype=np.int32).reshape(150, 3)
# It is deleted afterwards, so that only the copies among the assets can be found.
WORDS = "words.txt"


def session() -> v1.Session:
    return v1.Session(config=v1.ConfigProto(device_count={"CPU": 2}))


def save(
    prefix: str, saver: v1.train.Saver, graph: bool = True, setup: tuple[tf.Operation, ...] = ()
) -> None:
    with session() as running:
        running.run([v1.global_variables_initializer(), *setup])
        saver.save(running, prefix, write_meta_graph=False, write_state=False)
        if graph:
            saver.export_meta_graph(prefix + ".meta", clear_devices=True)


def dense() -> tuple[tf.Tensor, tf.Tensor, dict[str, tf.Variable]]:
    """One reference variable and one resource variable, each for a shard of its own."""
    x = v1.placeholder(tf.float32, [None, 2], "x")
    with tf.device("/cpu:0"):
        weights = v1.Variable(WEIGHTS, name="weights", use_resource=False)
    with tf.device("/cpu:1"):
        bias = v1.Variable(BIAS, name="bias", use_resource=True)
    return x, tf.add(x @ weights, bias, name="y"), {"weights": weights, "bias": bias}


def checkpoint() -> None:
    _, _, variables = dense()
    v1.assign(variables["weights"], variables["weights"] * 2, name="double")
    v1.assign_add(variables["weights"], np.ones_like(WEIGHTS), name="increment")
    # Three bytes leave what follows them unaligned.
    v1.Variable([True, False, True], name="flags", use_resource=False)
    v1.Variable(["", "one", "x" * 200], name="labels", use_resource=False)
    saver = v1.train.Saver()
    v1.Variable(1.0, name="unsaved", use_resource=False)
    Path("dense.pb").write_bytes(v1.get_default_graph().as_graph_def().SerializeToString())
    save("dense", saver)


def sharded() -> None:
    _, _, variables = dense()
    # The keys are each other's names, so only the saver tells which is which.
    save(
        "sharded", v1.train.Saver({"bias": variables["weights"], "weights": variables["bias"]}, sharded=True)
    )


def partitioned(prefix: str, parts: int, axis: int, graph: bool) -> None:
    embedding = v1.get_variable(
        "embedding",
        dtype=tf.int32,
        initializer=tf.constant(EMBEDDING),
        partitioner=v1.fixed_size_partitioner(parts, axis),
    )
    tf.identity(embedding, "whole")
    save(prefix, v1.train.Saver(), graph)


def values_only(prefix: str, **values: np.ndarray) -> None:
    save(prefix, v1.train.Saver({name: v1.Variable(value) for name, value in values.items()}), graph=False)


def mutable_table() -> None:
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, name="table")
    tf.identity(table.lookup(v1.placeholder(tf.string, [None], "words")), "ids")
    save("table", v1.train.Saver(), setup=(table.insert(["a", "b"], tf.constant([5, 7], tf.int64)),))


def word_table() -> tf.lookup.StaticHashTable:
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(WORDS, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    return tf.lookup.StaticHashTable(lines, -1)


def saved_model_1() -> None:
    x, y, _ = dense()
    words = v1.placeholder(tf.string, [None], "text")
    ids = word_table().lookup(words)
    builder = v1.saved_model.Builder("saved_1")
    with session() as running:
        running.run(v1.global_variables_initializer())
        builder.add_meta_graph_and_variables(running, ["train"], clear_devices=True)
    builder.add_meta_graph(
        ["serve"],
        {
            "predict": v1.saved_model.predict_signature_def({"features": x}, {"scores": y}),
            "encode": v1.saved_model.predict_signature_def({"words": words}, {"ids": ids}),
        },
        assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
        main_op=v1.tables_initializer(),
        clear_devices=True,
    )
    builder.save()


def saved_model_2() -> None:
    model = tf.Module()
    model.layer = tf.Module()
    model.layer.weights = tf.Variable(WEIGHTS, name="weights")
    model.bias = tf.Variable(BIAS, name="bias")
    model.table = word_table()

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def predict(features: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"scores": features @ model.layer.weights + model.bias}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def encode(words: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"ids": model.table.lookup(words)}

    tf.saved_model.save(model, "saved_2", {"serving_default": predict, "encode": encode})
    Path("saved_2/fingerprint.pb").unlink()


def main() -> None:
    folder = Path(__file__).resolve().parent / "files"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    Path(WORDS).write_text("zero\none\ntwo\n")
    for make, *arguments in (
        (checkpoint,),
        (sharded,),
        (partitioned, "partitioned", 2, 0, True),
        (partitioned, "by_columns", 3, 1, False),
        (lambda: values_only("unpartitioned", embedding=EMBEDDING),),
        (lambda: values_only("wrong_shape", weights=WEIGHTS.T, bias=BIAS, embedding=EMBEDDING[:, :2]),),
        (lambda: values_only("wrong_type", weights=WEIGHTS, bias=BIAS.astype(np.float64)),),
        (mutable_table,),
        (saved_model_1,),
    ):
        with tf.Graph().as_default():
            make(*arguments)
    with v1.Session(graph=tf.Graph()) as running:
        running.run(tf.raw_ops.Save(filename="old.ckpt", tensor_names=["weights"], data=[WEIGHTS]))
    saved_model_2()
    Path(WORDS).unlink()


if __name__ == "__main__":
    main()
