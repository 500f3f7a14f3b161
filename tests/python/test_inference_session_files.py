"""An InferenceSession serves the model that it was made with, also for feeds that make it load again."""

import gc
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphmill as gm

ONE, TWO = np.float32([1]), np.float32([2, 3])
# More than is copied whatever the model.
LARGE = 5 << 20


def save(path, weight, layout="whole", size=1, symbols="nn", parts=1):
    """y is a and b, and then the sum of the weights."""
    ports = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [symbol])
        for name, symbol in zip("aby", f"{symbols}y", strict=True)
    ]
    names = ["w", *(f"w{part}" for part in range(1, parts))]
    values = [np.pad(np.float32([weight if name == "w" else 0]), (0, size - 1)) for name in names]
    nodes = [
        helper.make_node("Concat", names, ["all"], axis=0),
        helper.make_node("ReduceSum", ["all"], ["sum"]),
        helper.make_node("Concat", ["a", "b", "sum"], ["y"], axis=0),
    ]
    graph = helper.make_graph(
        nodes, "join", ports[:2], ports[2:], list(map(numpy_helper.from_array, values, names))
    )
    path.parent.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]),
        path,
        save_as_external_data=layout != "whole",
        all_tensors_to_one_file=layout == "external",
        location="weights",
        size_threshold=0,
    )


def copy_files(transfer):
    return lambda folder, other: [transfer(file, folder / file.name) for file in other.iterdir()]


MISHAPS = {
    "replaced": copy_files(os.replace),
    "overwritten": copy_files(shutil.copyfile),
    "emptied": lambda folder, _: [file.write_bytes(b"") for file in folder.iterdir()],
    "deleted": lambda folder, _: shutil.rmtree(folder),
    "left": lambda _, other: os.chdir(other),
}


def session_after(mishap, tmp_path, monkeypatch, **model):
    for folder, weight in (("own", 9), ("other", 7)):
        save(tmp_path / folder / "model.onnx", weight, **model)
    monkeypatch.chdir(tmp_path / "own")
    session = gm.InferenceSession("model.onnx")
    MISHAPS[mishap](tmp_path / "own", tmp_path / "other")
    return session


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize(
    "model",
    [
        {},
        {"layout": "external"},
        {"layout": "a file each", "parts": 20},
        {"layout": "external", "size": LARGE},
    ],
)
def test_sizes_that_contradict_a_name_get_the_same_model(mishap, model, tmp_path, monkeypatch):
    session = session_after(mishap, tmp_path, monkeypatch, **model)
    assert session.run(None, {"a": ONE, "b": ONE})[0].tolist() == [1, 1, 9]
    assert session.run(None, {"a": ONE, "b": TWO})[0].tolist() == [1, 2, 3, 9]


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_large_model_that_onnx_runtime_would_never_load_again_is_not_copied(mishap, tmp_path, monkeypatch):
    session = session_after(mishap, tmp_path, monkeypatch, size=LARGE // 2, parts=2, symbols="nm")
    feeds = {"a": ONE, "b": TWO, "w1": np.ones(LARGE // 2, np.float32)}
    if mishap in ("overwritten", "emptied"):
        with pytest.raises(gm.Error, match="has been overwritten"):
            session.run(None, feeds)
    else:
        assert session.run(None, feeds)[0].tolist() == [1, 2, 3, 9 + LARGE // 2]
    assert session.run(None, {"a": ONE, "b": TWO})[0].tolist() == [1, 2, 3, 9]


def test_bytes_that_change_do_not_change_the_session(tmp_path):
    for name, weight in (("own", 9), ("other", 7)):
        save(tmp_path / name, weight)
    content = bytearray((tmp_path / "own").read_bytes())
    session = gm.InferenceSession(content)
    content[:] = (tmp_path / "other").read_bytes()
    assert session.run(None, {"a": ONE, "b": TWO})[0].tolist() == [1, 2, 3, 9]


def test_the_copy_takes_no_memory_has_no_name_and_goes_with_the_session(tmp_path, monkeypatch):
    save(tmp_path / "model.onnx", 9, size=LARGE)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", None)
    gc.collect()
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    tracemalloc.start()
    session = gm.InferenceSession(tmp_path / "model.onnx")
    session.run(None, {"a": ONE, "b": TWO})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < LARGE
    assert not list((tmp_path / "temporary").iterdir())
    del session
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors


def test_small_sessions_hold_no_descriptors(tmp_path):
    save(tmp_path / "model.onnx", 9)
    gc.collect()
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    sessions = [gm.InferenceSession(tmp_path / "model.onnx") for _ in range(10)]
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors
    assert sessions[0].run(None, {"a": ONE, "b": TWO})[0].tolist() == [1, 2, 3, 9]


def test_files_that_a_killed_process_restored_go_with_the_next_load(tmp_path, monkeypatch):
    save(tmp_path / "model.onnx", 9, layout="external")
    (tmp_path / "temporary/graphmill-model-left/contents").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", None)
    gm.InferenceSession(tmp_path / "model.onnx").run(None, {"a": ONE, "b": TWO})
    assert not list((tmp_path / "temporary").iterdir())
