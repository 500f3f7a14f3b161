"""A loaded model is immune to what happens to its files, and reads no others."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import graphmill as gm

TESTS = Path(__file__).resolve().parents[1]
X = np.ones((1, 2), np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copytree(TESTS / "tensorflow" / "files", tmp_path, dirs_exist_ok=True)


def overwrite(folder: Path, is_cut_off: bool) -> None:
    """In place, as cp does."""
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(bytes(0 if is_cut_off else path.stat().st_size))


@pytest.mark.parametrize("is_cut_off", [False, True])
@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("name", ["digits.gmill", "saved_2", "dense.meta"])
def test_a_model_keeps_its_answers(graphmill, tmp_path, name, reference, is_cut_off):
    graphmill.text("compile", TESTS.parent / "examples" / "digits.onnx", "-o", "digits.gmill")
    model = gm.load(tmp_path / name, reference=reference, fetch=["y"] if name == "dense.meta" else [])
    feeds = {model.inputs[0].name: np.ones((1, 8, 8), np.float32) if name == "digits.gmill" else X}
    before = model.run(feeds)
    overwrite(tmp_path, is_cut_off)
    np.testing.assert_equal(model.run(feeds), before)


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_session_keeps_all_of_the_checkpoint_that_it_started_from(tmp_path, is_cut_off):
    def saved(session: gm.Session, name: str) -> bytes:
        session.save_checkpoint(tmp_path / name)
        return (tmp_path / f"{name}.data-00000-of-00001").read_bytes()

    session = gm.Session()
    session.add(tmp_path / "saved_2")
    before = saved(session, "before")
    assert b"_CHECKPOINTABLE_OBJECT_GRAPH" in (tmp_path / "before.index").read_bytes()
    overwrite(tmp_path, is_cut_off)
    assert saved(session, "after") == before


READER = b"""gmir 1
%path = Input() {type=string[]}
%suffix = Constant() {value=string[]{".txt"}}
%longer = StringJoin(%path, %suffix)
%fed = ReadFile(%path)
%other = ReadFile(%longer)
Output(%fed) {name="fed"}
Output(%other) {name="other"}
"""


def test_a_model_in_memory_reads_only_what_it_is_fed_or_allowed(tmp_path):
    (tmp_path / "note").write_text("fed")
    (tmp_path / "note.txt").write_text("other")
    feeds = {"path": np.array(str(tmp_path / "note"))}
    assert gm.load(READER, fetch=["fed"]).run(feeds) == {"fed": "fed"}
    with pytest.raises(gm.Error, match="note.txt: lies outside .* --allow-read .* allow_read"):
        gm.load(READER).run(feeds)
    for allowed in (tmp_path, [tmp_path / "note.txt"]):
        assert gm.load(READER, allow_read=allowed).run(feeds) == {"fed": "fed", "other": "other"}


def test_a_fed_path_is_open_for_that_run_alone(tmp_path):
    for name in ("note", "note.txt"):
        (tmp_path / name).write_text(name)
    model = gm.load(READER)
    with pytest.raises(gm.Error, match="cannot open"):
        model.run({"path": np.array(str(tmp_path / "note.txt"))})
    with pytest.raises(gm.Error, match="lies outside"):
        model.run({"path": np.array(str(tmp_path / "note"))})


LINES = """gmir 1
%path = Input() {type=string[]}
%plain = Constant() {value=string[]{""}}
%lines = TextLineDataset(%path, %plain)
%iterator = Iterator() {name="lines"}
%start = MakeIterator(%lines, %iterator)
%line, %ended = GetNext(%iterator) {types=1, types0=string[]}
%prefix = Input() {type=string[]}
%y = StringJoin(%prefix, %line)
Output(%y) {name="y"}
"""


def test_an_iterator_keeps_the_paths_that_it_was_started_with(tmp_path):
    (tmp_path / "lines.txt").write_text("one\ntwo\n")
    model = tmp_path / "saved_2" / "lines.gmir"
    model.write_text(LINES)
    session = gm.Session()
    start, read = session.add(model, step=["start"]), session.add(model, fetch=["y"])
    session.run(start, {"path": np.array(str(tmp_path / "lines.txt"))})
    assert session.run(read, {"prefix": np.array("line ")}) == {"y": "line one"}
    session.save_checkpoint(tmp_path / "position")
    for _ in range(2):
        assert session.run(read, {"prefix": np.array("line ")}) == {"y": "line two"}
        session.restore_checkpoint(tmp_path / "position")


def test_a_graph_that_the_caller_builds_may_read_anything(tmp_path):
    (tmp_path / "note").write_text("mine")
    graph = gm.Graph()
    graph.output("text", graph.op("ReadFile", np.array(str(tmp_path / "note"))))
    assert graph.compile().run({}) == {"text": "mine"}
