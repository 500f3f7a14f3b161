"""Checkpoints and SavedModels, which make_files.py wrote with TensorFlow."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.array([[1, 2], [3, 4]], np.float32)
WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
BIAS = np.array([10, 20, 30], np.float32)
Y = X @ WEIGHTS + BIAS


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copytree(Path(__file__).parent / "files", tmp_path, dirs_exist_ok=True)


def damage_weights(folder: Path) -> None:
    path = folder / "dense.data-00000-of-00001"
    path.write_bytes(path.read_bytes().replace(WEIGHTS.tobytes(), (WEIGHTS + 1).tobytes()))


@pytest.mark.parametrize("mode", [[], ["--reference"]])
@pytest.mark.parametrize(
    "model",
    ["dense.meta", "sharded.meta", "dense.pb --checkpoint dense", "dense.pb --checkpoint dense.index"],
)
def test_variables_get_their_saved_values(graphmill, model, mode):
    path, *flags = model.split()
    assert_array_equal(graphmill.run(path, {"x": X}, "--fetch", "y", *flags, *mode)["y"], Y)


def test_strings_and_booleans_are_restored(graphmill):
    results = graphmill.run("dense.meta", {}, "--fetch", "labels", "--fetch", "flags:0")
    assert results["labels"].tolist() == [b"", b"one", b"x" * 200]
    assert results["flags:0"].tolist() == [True, False, True]


@pytest.mark.parametrize("prefix", ["partitioned", "by_columns", "unpartitioned"])
def test_partitions_are_restored_however_they_were_saved(graphmill, prefix):
    results = graphmill.run("partitioned.meta", {}, "--fetch", "whole", "--checkpoint", prefix)
    assert_array_equal(results["whole"], np.arange(450).reshape(150, 3))


def test_init_nodes_run_in_order_after_the_checkpoint(graphmill):
    flags = ["--init", "increment", "--init", "double", "--fetch", "y"]
    assert_array_equal(graphmill.run("dense.meta", {"x": X}, *flags)["y"], X @ ((WEIGHTS + 1) * 2) + BIAS)


def test_a_meta_graph_without_a_checkpoint_starts_from_its_initialiser(graphmill):
    (graphmill.folder / "dense.index").unlink()
    assert_array_equal(graphmill.run("dense.meta", {"x": X}, "--init", "init", "--fetch", "y")["y"], Y)


def test_a_saved_table_is_filled(graphmill):
    results = graphmill.run("table.meta", {"words": np.array(["b", "c", "a"])}, "--fetch", "ids")
    assert results["ids"].tolist() == [7, -1, 5]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fetch unsaved", "'unsaved'"),
        ("--fetch weights --init nothing", "init node 'nothing'"),
        ("--fetch weights --checkpoint nowhere", "nowhere.index: cannot open"),
        ("--fetch weights --checkpoint old.ckpt", "save it again with tf.compat.v1.train.Saver"),
        (
            "--fetch weights --checkpoint wrong_shape",
            "variable 'weights': wrong shape: the model needs float32[2, 3], but the checkpoint holds "
            "float32[3, 2]",
        ),
        ("--fetch bias --checkpoint wrong_type", "variable 'bias': wrong element type"),
    ],
)
def test_errors_name_what_is_at_fault(graphmill, flags, message):
    assert message in graphmill.error("run", "dense.meta", *flags.split())


def test_a_handle_cannot_be_fetched(graphmill):
    assert "handle" in graphmill.error("run", "table.meta", "--fetch", "table")


def test_a_partition_checks_the_whole_shape(graphmill):
    message = graphmill.error("run", "partitioned.meta", "--fetch", "whole", "--checkpoint", "wrong_shape")
    assert "embedding/part_0': wrong shape: the model needs int32[150, 3]" in message


def test_a_wrong_checksum_fails_only_the_runs_that_need_the_variable(graphmill):
    damage_weights(graphmill.folder)
    assert "variable 'weights': wrong checksum" in graphmill.error("run", "dense.meta", "--fetch", "weights")
    results = graphmill.run("dense.meta", {"x": X, "weights/read": WEIGHTS}, "--fetch", "y")
    assert_array_equal(results["y"], Y)


@pytest.mark.parametrize(
    ("file", "message"), [("dense.index", "cannot read the index"), ("dense.data-00000-of-00001", "cut off")]
)
def test_a_cut_off_checkpoint_is_refused(graphmill, file, message):
    path = graphmill.folder / file
    path.write_bytes(path.read_bytes()[:-4])
    assert message in graphmill.error("run", "dense.meta", "--fetch", "weights")


def test_a_missing_shard_is_named(graphmill):
    (graphmill.folder / "sharded.data-00001-of-00002").unlink()
    message = graphmill.error("run", "sharded.meta", *graphmill.feed({"x": X}), "--fetch", "y")
    assert "sharded.data-00001-of-00002: cannot open" in message


@pytest.mark.parametrize("model", ["saved_1 --signature predict", "saved_2", "saved_2/saved_model.pb"])
def test_a_signature_names_inputs_and_outputs(graphmill, model):
    path, *flags = model.split()
    results = graphmill.run(path, {"features": X}, *flags)
    assert list(results) == ["scores"]
    assert_array_equal(results["scores"], Y)


def test_the_graphs_own_names_work_beside_a_signature(graphmill):
    assert_array_equal(graphmill.run("saved_1", {"x:0": X}, "--signature", "predict")["scores"], Y)
    assert_array_equal(graphmill.run("saved_1", {"x": X}, "--fetch", "y")["y"], Y)


@pytest.mark.parametrize("model", ["saved_1", "saved_2"])
@pytest.mark.parametrize(("words", "ids"), [(["two"], [2]), (["one", "a=b", "zero"], [1, -1, 0])])
def test_the_init_op_fills_tables_from_assets(graphmill, model, words, ids):
    flags = [f"--text=words={word}" for word in words]
    assert graphmill.run(model, {}, "--signature", "encode", *flags)["ids"].tolist() == ids


@pytest.mark.parametrize("flags", [[], ["--signature", "other"]])
def test_a_missing_signature_lists_the_others(graphmill, flags):
    assert "it has 'encode', 'predict'" in graphmill.error("run", "saved_1", *flags)


def test_inspect_lists_signatures_and_variables(graphmill):
    report = graphmill.json("inspect", "saved_2")
    assert report["format"].startswith("TensorFlow SavedModel")
    assert report["signatures"] == ["encode", "serving_default"]
    assert {item["name"]: item["shape"] for item in report["variables"]} == {"weights": [2, 3], "bias": [3]}
    assert report["weight_bytes"] == WEIGHTS.nbytes + BIAS.nbytes
    assert "Signatures:\n  encode\n  predict\n" in graphmill.text("inspect", "saved_1")


def test_the_contents_tell_the_kind_of_file(graphmill):
    (graphmill.folder / "dense.meta").rename(graphmill.folder / "dense.PB")
    assert_array_equal(graphmill.run("dense.PB", {"x": X}, "--fetch", "y")["y"], Y)


@pytest.mark.parametrize(
    ("path", "message"), [("saved_2/variables", "no SavedModel"), ("dense.index", "no graph")]
)
def test_other_files_are_named_for_what_they_are(graphmill, path, message):
    assert message in graphmill.error("run", path)


def test_a_cut_off_graph_is_refused(graphmill):
    path = graphmill.folder / "dense.pb"
    path.write_bytes(path.read_bytes()[:20])
    assert "cut off or damaged" in graphmill.error("run", "dense.pb")
