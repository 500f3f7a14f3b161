"""`bench`, `inspect`, `explain` and `opt`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper
from sample_models import dense, dense_result, difference, identity, lookup, make_model, with_unknown_ops


def shapes_of(report) -> dict:
    return {item["name"]: item["shape"] for item in report["inputs"]}


def test_bench_reports_times_and_memory(graphmill):
    report = graphmill.json("bench", dense(), "--runs", "3", "--threads", "1")
    assert (report["runs"], report["threads"]) == (3, 1)
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert report["load_ms"] > 0
    assert report["first_ms"] > 0
    assert report["peak_rss_bytes"] > 2**20


def test_bench_says_which_shapes_it_used(graphmill):
    assert "x  float32[1, 3]" in graphmill.text("bench", dense())
    assert "x  float32[5, 3]" in graphmill.text("bench", dense(), "--shape", "x=5x3")


@pytest.mark.parametrize("verb", ["bench", "explain"])
def test_made_up_inputs_share_sizes_with_the_others(graphmill, verb):
    for flags in (graphmill.feed({"left": np.zeros((7, 2), np.float32)}), ["--shape", "left=7x2"]):
        assert shapes_of(graphmill.json(verb, difference(), *flags)) == {"left": [7, 2], "right": [7, 2]}


def test_made_up_integers_are_valid_indices(graphmill):
    assert shapes_of(graphmill.json("bench", lookup(), "--shape", "x=1000")) == {"x": [1000]}


def test_an_input_of_unknown_rank_cannot_be_made_up(graphmill):
    assert "--shape" in graphmill.error("bench", identity())


def test_a_failure_on_made_up_inputs_says_so(graphmill):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = make_model([node], {"x": [1, "width"]}, ["y"], {"w": np.ones((3, 2), np.float32)})
    assert "made-up x[1, 1]" in graphmill.error("bench", model)


def test_inspect_lists_the_interface_and_the_ops(graphmill):
    report = graphmill.json("inspect", dense())
    assert report["inputs"] == [{"name": "x", "type": "float32", "shape": ["batch", 3]}]
    assert [output["name"] for output in report["outputs"]] == ["y"]
    assert report["op_counts"] == {"MatMul": 1, "Relu": 1, "Softmax": 1}
    assert report["unsupported_ops"] == {}
    assert report["weight_bytes"] == 48
    text = graphmill.text("inspect", dense())
    assert "x  float32[batch, 3]" in text
    assert "Unsupported ops: none" in text


def test_inspect_succeeds_on_unsupported_ops_and_counts_them(graphmill):
    unsupported = graphmill.json("inspect", with_unknown_ops())["unsupported_ops"]
    assert unsupported == {"com.example.Frobnicate": 1, "com.example.Twiddle": 2}
    assert graphmill.json("inspect", with_unknown_ops(), "--fetch", "hidden")["unsupported_ops"] == {}


def test_explain_accounts_for_every_node(graphmill):
    report = graphmill.json("explain", dense(), "--shape", "x=64x3")
    assert {name for step in report["steps"] for name in step["sources"]} >= {
        "multiply",
        "rectify",
        "normalise",
    }
    assert report["steps"][-1]["outputs"] == [{"type": "float32", "shape": [64, 4]}]
    assert all(step["engine"] == "vector" for step in report["steps"])
    assert report["plain_steps"] == []
    assert any(item["changes"] > 0 for item in report["passes"])
    assert [(stream["name"], stream["steps"]) for stream in report["streams"]] == [
        ("compute", len(report["steps"]))
    ]
    assert report["events"] == []
    assert report["interpreted_nodes"] == 0
    assert "normalise" in graphmill.text("explain", dense())


def test_explain_keeps_each_convolution_under_its_own_name(graphmill):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["first"], name="first"),
        helper.make_node("MaxPool", ["first"], ["pool"], name="pool", kernel_shape=[2, 2]),
        helper.make_node("Conv", ["pool", "w"], ["y"], name="second"),
    ]
    model = make_model(nodes, {"x": [1, 4, 9, 9]}, ["y"], {"w": np.ones((4, 4, 3, 3), np.float32)})
    steps = graphmill.json("explain", model)["steps"]
    assert [step["sources"] for step in steps if step["op"] != "Transpose"] == [
        ["first"],
        ["pool"],
        ["second"],
    ]


def test_explain_shows_that_the_reference_is_plain_and_shares_nothing(graphmill):
    report = graphmill.json("explain", dense(), "--shape", "x=64x3", "--reference")
    assert report["plain_steps"] == [0, 1, 2]
    assert not any(step["in_place"] for step in report["steps"])
    memory = report["memory"]
    assert 2 * 64 * 4 * 4 <= memory["peak_live_bytes"] <= memory["arena_bytes"] == memory["unshared_bytes"]


def test_explain_shows_the_effect_of_disabling(graphmill):
    kernel = graphmill.json("explain", dense())["steps"][-1]["kernel"]
    report = graphmill.json("explain", dense(), "--disable", kernel, "--disable", "fold-constants")
    assert report["steps"][-1]["engine"] == "reference"
    assert "fold-constants" not in [item["name"] for item in report["passes"]]


@pytest.mark.parametrize("flags", [[], ["--passes", ""], ["--passes="], ["--passes", "fold-constants,prune"]])
def test_opt_writes_text_that_reads_back_and_runs(graphmill, flags):
    assert graphmill.text("opt", dense(), *flags, "-o", "saved.gmir") == ""
    assert (
        graphmill.text("opt", "saved.gmir", "--passes", "") == (graphmill.folder / "saved.gmir").read_text()
    )
    x = np.float32([[1, 2, 3]])
    assert_allclose(graphmill.run("saved.gmir", {"x": x})["y"], dense_result(x), rtol=1e-5)


def test_opt_runs_only_the_named_passes(graphmill):
    model = make_model([helper.make_node("Add", ["w", "w"], ["y"])], {}, ["y"], {"w": np.float32([1.25])})
    assert "Add(" in graphmill.text("opt", model, "--passes", "")
    report = graphmill.json("opt", model, "--passes", "fold-constants")
    assert [item for item in report["passes"] if item["changes"]] == [
        {"name": "fold-constants", "changes": 1, "remarks": []}
    ]
    assert "Add(" not in report["graph"]
    assert "{2.5}" in report["graph"]


def test_opt_can_leave_weights_out(graphmill):
    weights = {"w": np.arange(5000, dtype=np.float32)}
    model = make_model([helper.make_node("Add", ["x", "w"], ["y"])], {"x": [5000]}, ["y"], weights)
    assert len(graphmill.text("opt", model)) > weights["w"].nbytes
    assert "float32[5000]{...}" in graphmill.text("opt", model, "--elide-weights")


def test_explain_marks_steps_that_are_sized_while_running(graphmill):
    nodes = [helper.make_node("Reshape", ["x", "sizes"], ["y"])]
    model = make_model(nodes, {"x": [6], "sizes": [2]}, ["y"], element=TensorProto.INT64)
    step = graphmill.json("explain", model)["steps"][-1]
    assert step["sized_at_run_time"]
    assert step["outputs"] == [{"type": "int64", "shape": [None, None]}]


LOOP = """gmir 1
graph @more {
  %x = Input() {type=float32[]}
  %limit = Constant() {value=float32[]{9}}
  %more = Less(%x, %limit)
  Output(%more)
}
graph @body {
  %x = Input()
  %grown = Exp(%x)
  %y = Add(%grown, %x)
  %z = Mul(%grown, %y)
  Output(%z)
}
%x = Input() {type=float32[]}
%y = While(%x) {graphs=[@more, @body]}
Output(%y) {name="y"}
"""


def test_explain_shows_the_steps_and_the_arena_of_a_loop(graphmill, tmp_path):
    model = tmp_path / "loop.gmir"
    model.write_text(LOOP)
    report = graphmill.json("explain", model, "--disable", "fuse-elementwise")
    places = [(step["op"], step["depth"], step["part"]) for step in report["steps"]]
    assert places[:3] == [("While", 0, ""), ("Less", 1, "condition"), ("Exp", 1, "body")]
    assert report["memory"]["arena_bytes"] > 0
    assert report["interpreted_nodes"] == 0


def test_explain_lists_streams_and_events(graphmill, tmp_path):
    model = tmp_path / "fork.gmir"
    model.write_text(
        """gmir 1
%x = Input() {type=float32[4]}
%a = Exp(%x) stream("side")
%b = Neg(%x)
%y = Add(%a, %b)
Output(%y) {name="y"}
"""
    )
    report = graphmill.json("explain", model, "--disable", "fuse-elementwise")
    assert report["streams"] == [
        {"name": "compute", "engines": ["vector"], "steps": 2},
        {"name": "side", "engines": ["vector"], "steps": 1},
    ]
    assert [step["stream"] for step in report["steps"]] == ["side", "compute", "compute"]
    assert report["events"] == [{"from": 0, "to": 2}]
    text = graphmill.text("explain", model, "--disable", "fuse-elementwise")
    assert "#2 Add on compute  waits for  #0 Exp on side" in text
