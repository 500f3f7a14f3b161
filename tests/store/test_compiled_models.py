"""`compile`, and the verbs on what it writes."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from compiled_files import (
    BUILD,
    HEADER_BYTES,
    INSTRUCTION_SET,
    PORTABLE,
    VERSION_1,
    checksum,
    layer_weights,
    model_of,
    part,
    rows,
    sealed,
    two_layers,
)
from onnx import TensorProto, helper

from conftest import BINARY

TENSORFLOW_FILES = Path(__file__).resolve().parents[1] / "tensorflow" / "files"


def compile_model(graphmill, model, *flags) -> Path:
    graphmill.text("compile", model, *flags, "-o", "model.gmill")
    return graphmill.folder / "model.gmill"


def write_text_graph(graphmill, text: str) -> str:
    (graphmill.folder / "model.gmir").write_text("gmir 1\n" + text)
    return "model.gmir"


def wipe_portable_weights(file: Path) -> None:
    """Afterwards only the target part of two_layers gives its answer."""
    data = file.read_bytes()
    weights = layer_weights(200)["second"].tobytes()
    assert data.count(weights) == 1
    zeros = bytes(len(weights))
    file.write_bytes(
        sealed(bytearray(data.replace(weights, zeros).replace(checksum(weights), checksum(zeros))))
    )


@pytest.mark.parametrize("flags", [[], ["--portable"]])
def test_a_compiled_model_gives_the_bits_of_its_source_for_any_batch(graphmill, flags):
    file = compile_model(graphmill, two_layers(), *graphmill.feed({"x": rows(2)}), *flags)
    for count in (1, 7):
        expected = graphmill.run(two_layers(), {"x": rows(count)})
        np.testing.assert_array_equal(graphmill.run(file, {"x": rows(count)})["y"], expected["y"])


def test_each_weight_is_stored_once_in_each_form_that_is_needed(graphmill):
    weights = layer_weights(200)
    whole = compile_model(graphmill, two_layers()).read_bytes()
    assert [whole.count(value.tobytes()) for value in weights.values()] == [1, 1, 1]
    report = graphmill.json("compile", two_layers(), "--portable", "-o", "small.gmill")
    assert report == {"file": "small.gmill", "bytes": (graphmill.folder / "small.gmill").stat().st_size}
    assert report["bytes"] < 0.55 * len(whole)


def test_compiling_twice_gives_the_same_bytes(graphmill):
    first = compile_model(graphmill, two_layers()).read_bytes()
    assert compile_model(graphmill, two_layers()).read_bytes() == first


@pytest.mark.parametrize("flags", [[], ["--fetch", "y"], ["--threads", "1"]])
def test_the_target_part_is_used_where_it_suits(graphmill, flags):
    file = compile_model(graphmill, two_layers())
    wipe_portable_weights(file)
    assert graphmill.run(file, {"x": rows(2)}, *flags)["y"].all()


@pytest.mark.parametrize("flags", [["--reference"], ["--disable", "cse"], ["--shape", "x=2x200"]])
def test_other_options_rebuild_from_the_portable_part(graphmill, flags):
    file = compile_model(graphmill, two_layers())
    wipe_portable_weights(file)
    assert not graphmill.run(file, {"x": rows(2)}, *flags)["y"].any()
    wipe_portable_weights(compile_model(graphmill, two_layers(), *flags))
    assert graphmill.run(file, {"x": rows(2)}, *flags)["y"].all() == (flags != ["--reference"])


@pytest.mark.parametrize("field", [BUILD, INSTRUCTION_SET])
def test_a_target_part_for_another_build_or_instruction_set_is_ignored(graphmill, field):
    file = compile_model(graphmill, two_layers())
    expected = graphmill.run(file, {"x": rows(2)})["y"]
    data = bytearray(file.read_bytes())
    data[field] ^= 1
    file.write_bytes(sealed(data))
    assert "without a target part" in graphmill.json("inspect", file)["format"]
    np.testing.assert_array_equal(graphmill.run(file, {"x": rows(2)})["y"], expected)
    wipe_portable_weights(file)
    assert not graphmill.run(file, {"x": rows(2)})["y"].any()


def test_the_graph_is_cut_when_it_is_compiled_or_when_it_is_loaded(graphmill):
    expected = np.maximum(rows(3), 0)
    file = compile_model(graphmill, two_layers())
    np.testing.assert_array_equal(
        graphmill.run(file, {"sum": rows(3)}, "--fetch", "hidden")["hidden"], expected
    )
    compile_model(graphmill, two_layers(), "--feed", "sum", "--fetch", "hidden")
    np.testing.assert_array_equal(graphmill.run(file, {"sum": rows(3)})["hidden"], expected)
    assert file.stat().st_size < 4096


def test_the_other_verbs_take_a_compiled_model(graphmill):
    file = compile_model(graphmill, two_layers())
    stored, source = graphmill.json("inspect", file), graphmill.json("inspect", two_layers())
    assert stored.pop("format").endswith("with a target part for this machine; from " + source.pop("format"))
    assert stored == source
    assert graphmill.json("explain", file) == graphmill.json("explain", two_layers())
    assert graphmill.text("opt", file) == graphmill.text("opt", two_layers())
    graphmill.text("compile", file, "-o", "again.gmill")
    assert (graphmill.folder / "again.gmill").read_bytes() == file.read_bytes()


def test_attributes_symbols_labels_and_edges_survive(graphmill):
    model = write_text_graph(
        graphmill,
        r"""graph @negate {
  %x = Input() {type=float32[*]}
  %y = Neg(%x)
  Output(%y)
}
%x = Input() {type=float32["odd name", 2]}
%c = Input() {type=bool[]}
%w = Constant() {value=float32[2]{-0, -inf}}
%s = Constant() {value=string[3]{"", "a\x00b", "LONG"}}
%none = Constant() {value=int8[0, 3]{}}
%sum = Add(%x, %w) stream("side") from("first", "second")
%y = If(%c, %sum) {graphs=[@negate, @negate]} after(%s) target
Output(%y) {name="y"}
Output(%s) {name="s"}
Output(%none) {name="none"}
""".replace("LONG", "x" * 1000),
    )
    file = compile_model(graphmill, model)
    assert graphmill.text("opt", file, "--passes=") == graphmill.text("opt", model, "--passes=")


@pytest.mark.parametrize("name", ["saved_1", "saved_2"])
def test_variables_and_tables_need_no_other_file(graphmill, name):
    source = shutil.copytree(TENSORFLOW_FILES / name, graphmill.folder / name)
    predict = "predict" if name == "saved_1" else "serving_default"
    graphmill.text("compile", source, "--signature", predict, "-o", "predict.gmill")
    graphmill.text("compile", source, "--signature", "encode", "-o", "encode.gmill")
    shutil.rmtree(source)
    for flags in ([], ["--reference"]):
        scores = graphmill.run("predict.gmill", {"features": np.ones((1, 2), np.float32)}, *flags)["scores"]
        assert scores.tolist() == [[13, 25, 37]]
        assert graphmill.run("encode.gmill", {"words": np.array(["two", "six"])}, *flags)["ids"].tolist() == [
            2,
            -1,
        ]


def test_variables_are_stored_as_the_init_nodes_leave_them(graphmill):
    file = compile_model(graphmill, TENSORFLOW_FILES / "dense.meta", "--init", "double", "--fetch", "y")
    assert graphmill.run(file, {"x:0": np.ones((1, 2), np.float32)})["y"].tolist() == [[16, 30, 44]]
    assert "give --init" in graphmill.error("run", file, "--init", "double")


COUNTING = """%zero = Constant() {value=int64[]{0}}
%one = Constant() {value=int64[]{1}}
%five = Constant() {value=int64[]{5}}
%nine = Constant() {value=int64[]{9}}
%numbers = RangeDataset(%five, %nine, %one) {types=1, types0=int64[]}
%iterator = Iterator() {name="numbers"}
%start = MakeIterator(%numbers, %iterator)
%clear = AssignVariable(%zero) {name="sum", type=int64[]}
%both = NoOp() after(%start, %clear)
%number, %ended = GetNext(%iterator) {types=1, types0=int64[]}
%sum = ReadVariable() {name="sum", type=int64[]}
%more = Add(%sum, %number)
%step = AssignVariable(%more) {name="sum", type=int64[]}
Output(%sum) {name="sum"}
"""


def test_an_iterator_starts_again_at_each_load(graphmill):
    model = write_text_graph(graphmill, COUNTING)
    file = compile_model(graphmill, model, "--init", "start", "--fetch", "number")
    assert [graphmill.run(file, {})["number"] for _ in range(2)] == [5, 5]
    assert "its own --init" in graphmill.error("compile", model, "--init", "both", "-o", file)


def test_a_stored_step_can_be_trained(graphmill):
    flags = ["--step", "step", "--fetch", "sum"]
    file = compile_model(
        graphmill, write_text_graph(graphmill, COUNTING), "--init=clear", "--init=start", *flags
    )
    assert graphmill.json("train", file, *flags, "--steps", "3", "-o", "sum.npz")["steps"] == 3
    with np.load(graphmill.folder / "sum.npz") as results:
        assert results["sum"] == 5 + 6 + 7
    assert "compiled for the step 'step'" in graphmill.error("train", file, "--step", "clear", "--steps", "1")


def test_a_file_that_the_graph_reads_as_it_runs_comes_along(graphmill):
    words = graphmill.folder / "words.txt"
    words.write_text("zero\none\n")
    model = write_text_graph(
        graphmill,
        """%path = Constant() {value=string[]{"words.txt"}}
%table = Table() {name="words"}
%filled = TableReadFile(%table, %path)
%size = TableSize(%table) after(%filled)
Output(%size) {name="size"}
""",
    )
    file = compile_model(graphmill, model)
    words.unlink()
    assert graphmill.run(file, {})["size"] == 2
    assert "words.txt" in graphmill.error("compile", model, "-o", "other.gmill")


@pytest.mark.parametrize("flags", [[], ["--reference"], ["--check-weights"]])
def test_a_file_of_format_version_1_still_opens(graphmill, flags):
    with np.load(VERSION_1.with_suffix(".npz")) as recorded:
        results = graphmill.run(VERSION_1, {name: recorded[name] for name in ("image", "words")}, *flags)
        np.testing.assert_allclose(results["halved"], recorded["halved"], atol=1e-5)
        np.testing.assert_array_equal(results["ids"], recorded["ids"])
        assert results["count"] == recorded["count"] == 42


def test_a_failure_leaves_the_earlier_file_and_no_other(graphmill):
    file = compile_model(graphmill, two_layers())
    before, files = file.read_bytes(), set(graphmill.folder.iterdir())
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 64; exec "$@"', "sh", BINARY]
    done = subprocess.run(
        [*limited, "compile", "model.onnx", "-o", file], cwd=file.parent, capture_output=True
    )
    assert done.returncode == 1
    assert b"model.gmill: cannot write" in done.stderr
    assert (file.read_bytes(), set(graphmill.folder.iterdir())) == (before, files)
    assert "-o is required" in graphmill.error("compile", "model.onnx", status=2)


def test_mapped_weights_that_a_run_does_not_read_take_no_memory(graphmill):
    table = np.arange(1 << 24, dtype=np.float32).reshape(-1, 64)
    model = model_of(
        [helper.make_node("Gather", ["table", "x"], ["y"])], {"x": (TensorProto.INT64, [1])}, {"table": table}
    )
    file = compile_model(graphmill, model)
    assert part(file.read_bytes(), PORTABLE).start < HEADER_BYTES + 4096 + table.nbytes
    assert graphmill.json("bench", file, "--map-weights")["peak_rss_bytes"] < table.nbytes


def shared_bytes(process: subprocess.Popen, file: Path) -> int:
    maps = Path(f"/proc/{process.pid}/smaps").read_text()
    entries = re.findall(
        rf"{re.escape(str(file))}.*?Shared_Clean: *(\d+) kB\nShared_Dirty: *(\d+)", maps, re.DOTALL
    )
    return 1024 * sum(int(size) for entry in entries for size in entry)


def test_two_processes_share_the_weights_and_outlive_the_file(graphmill):
    file = compile_model(graphmill, two_layers(1024))
    weight_bytes = 2 * 4 * 1024 * 1024
    command = [BINARY, "bench", file, "--map-weights", "--threads", "1", "--runs", "1000000"]
    with subprocess.Popen(command) as first, subprocess.Popen(command) as second:
        try:
            deadline = time.monotonic() + 60
            while min(shared_bytes(first, file), shared_bytes(second, file)) < weight_bytes:
                assert time.monotonic() < deadline
                time.sleep(0.05)
            compile_model(graphmill, two_layers(8))
            time.sleep(0.2)
            assert shared_bytes(first, file) >= weight_bytes
            assert (first.poll(), second.poll()) == (None, None)
        finally:
            first.kill()
            second.kill()
