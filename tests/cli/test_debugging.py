"""bench --profile and --trace, run --dump and --check-finite, verify, and the progress line."""

import json
import os
import pty

import numpy as np
import pytest
from onnx import TensorProto, helper
from sample_models import WEIGHTS, dense, dense_result, make_model

X = np.array([[1, -2, 3], [0.5, 0.25, -1]], np.float32)
ODD_NAMES = [
    '</script><b>"x"',
    "../../up",
    "/abs",
    "a\nb",
    "a\0b",
    "a_b",
    "A_B",
    "..",
    "index",
    "n" * 600,
    "n" * 601,
]
LOOP = """gmir 1
graph @more {
  %i = Input() {type=int32[]}
  %x = Input() {type=float32[2]}
  %n = Input() {type=int32[]}
  %more = Less(%i, %n)
  Output(%more)
}
graph @body {
  %i = Input() {type=int32[]}
  %x = Input() {type=float32[2]}
  %n = Input() {type=int32[]}
  %one = Constant() {value=int32[]{1}}
  %next = Add(%i, %one)
  %twice = Add(%x, %x) from("double")
  Output(%next)
  Output(%twice)
}
%n = Input() {type=int32[]}
%x = Input() {type=float32[2]}
%zero = Constant() {value=int32[]{0}}
%count, %y = While(%zero, %x, %n) {graphs=[@more, @body]} from("loop")
Output(%y) {name="y"}
"""
SQUARING = """gmir 1
%start = Constant() {value=float32[2]{1, 1e6}}
%init = AssignVariable(%start) {name="v", type=float32[2]}
%v = ReadVariable() {name="v", type=float32[2]}
%squared = Mul(%v, %v) from("square")
%step = AssignVariable(%squared) {name="v", type=float32[2]}
"""


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], name=f"{output}_node", **attributes)


def written(graphmill, text):
    (graphmill.folder / "model.gmir").write_text(text)
    return "model.gmir"


def loop(graphmill, trips):
    return [written(graphmill, LOOP), *graphmill.feed({"n": np.int32(trips), "x": np.array([0, 1], "f")})]


def odd_chain():
    names = ["x", *ODD_NAMES, "y"]
    nodes = [helper.make_node("Atan", [a], [b], name=b) for a, b in zip(names, names[1:], strict=False)]
    return make_model(nodes, {"x": [2, 3]}, ["y"])


def index_of(graphmill):
    return json.loads((graphmill.folder / "dump" / "index.json").read_text())["values"]


def dumped(graphmill):
    return {
        entry["name"]: np.load(graphmill.folder / "dump" / entry["file"]) for entry in index_of(graphmill)
    }


def slices(graphmill, *words):
    graphmill.text("bench", *words, "--runs", "1", "--trace", "trace.json")
    events = json.loads((graphmill.folder / "trace.json").read_text())["traceEvents"]
    return [event for event in events if event["ph"] == "X"]


def test_a_profile_counts_work_from_the_real_shapes(graphmill):
    report = graphmill.json("bench", dense(), *graphmill.feed({"x": X}), "--profile", "--runs", "3")
    steps = report["profile"]["steps"]
    (product,) = (step for step in steps if "multiply" in step["sources"])
    assert (product["flops"], product["bytes"], product["calls"]) == (2 * 2 * 3 * 4, 4 * (6 + 12 + 8), 1)
    assert report["flops"] == sum(step["flops"] for step in steps)
    assert sum(family["share"] for family in report["profile"]["families"]) == pytest.approx(1)
    assert "multiply" in graphmill.text("bench", dense(), "--profile")
    assert "profile" not in graphmill.json("bench", dense())


def test_a_profile_gives_a_loops_time_to_its_steps(graphmill):
    steps = graphmill.json("bench", *loop(graphmill, 50), "--profile")["profile"]["steps"]
    by_name = {step["sources"][0]: step for step in steps if step["sources"]}
    assert (by_name["double"]["calls"], by_name["double"]["flops"]) == (50, 100)
    assert (by_name["loop"]["calls"], by_name["loop"]["flops"]) == (1, 0)


def test_a_profile_shows_a_counted_loop_as_it_runs(graphmill):
    def calls(*flags):
        steps = graphmill.json("bench", *loop(graphmill, 50), "--profile", *flags)["profile"]["steps"]
        return sorted((step["op"], step["calls"]) for step in steps)

    assert calls() == [("Add", 50), ("For", 1)]
    assert calls("--disable", "count-loops") == [("Add", 50), ("Add", 50), ("Less", 51), ("While", 1)]


def test_a_trace_nests_the_first_trips_in_their_loop(graphmill):
    events = slices(graphmill, *loop(graphmill, 5000))
    (whole,) = (event for event in events if event["name"] == "loop")
    trips = [event for event in events if event["name"] == "double"]
    assert len(trips) == 100
    assert whole["args"]["omitted_steps"] >= 4900
    assert all(whole["ts"] <= trip["ts"] <= whole["ts"] + whole["dur"] - trip["dur"] for trip in trips)


def test_a_trace_has_a_track_for_each_stream(graphmill):
    text = """gmir 1
%x = Input() {type=float32[4]}
%a = Sin(%x) stream("side")
%b = Softmax(%x)
%y = Add(%a, %b)
Output(%y)
"""
    tracks = {event["args"]["op"]: event["tid"] for event in slices(graphmill, written(graphmill, text))}
    assert tracks["Sin"] != tracks["Add"]


def test_odd_names_stay_text_in_a_trace(graphmill):
    events = slices(graphmill, odd_chain(), "--disable", "fuse-elementwise")
    assert [event["name"] for event in events] == [*ODD_NAMES, "y"]


def test_a_dump_has_the_values_that_fusion_removes_in_the_users_layout(graphmill):
    x = np.arange(-9, 9, dtype=np.float32).reshape(1, 2, 3, 3)
    weights = np.array([[1, -2], [0.5, 1]], np.float32)
    nodes = [node("Conv", ["x", "w"], "a"), node("Relu", ["a"], "b"), node("Conv", ["b", "w"], "y")]
    model = make_model(nodes, {"x": x.shape}, ["y"], {"w": weights.reshape(2, 2, 1, 1)})
    y = graphmill.run(model, {"x": x}, "--dump", "dump")["y"]
    values = dumped(graphmill)
    a = np.einsum("oi,nihw->nohw", weights, x)
    assert set(values) == {"x", "w", "a", "b", "y"}
    np.testing.assert_array_equal(values["a"], a)
    np.testing.assert_array_equal(values["b"], np.maximum(a, 0))
    np.testing.assert_array_equal(values["y"], y)


def test_a_dump_gives_any_name_a_safe_file_of_its_own(graphmill):
    (graphmill.folder / "dump").mkdir()
    (graphmill.folder / "dump" / "Y.npy").write_text("mine")
    (graphmill.folder / "dump" / "x.npy").symlink_to("../outside")
    graphmill.run(odd_chain(), {"x": X}, "--dump", "dump")
    values, expected = dumped(graphmill), X
    for name in [*ODD_NAMES, "y"]:
        expected = np.arctan(expected)
        np.testing.assert_allclose(values[name], expected, rtol=1e-5)
    files = [path.name for path in (graphmill.folder / "dump").iterdir()]
    assert len({name.lower() for name in files}) == len(values) + 3
    assert all(name.isprintable() and name[0] != "." and not set(name) & set('<>"') for name in files)
    beside = sorted(path.name for path in graphmill.folder.iterdir())
    assert beside == ["dump", "feed0.npy", "model.onnx", "results.npz"]
    assert (graphmill.folder / "dump" / "Y.npy").read_text() == "mine"


def test_a_dump_refuses_an_earlier_one_and_a_file(graphmill):
    words = ["run", dense(), *graphmill.feed({"x": X}), "--dump"]
    graphmill.text(*words, "dump")
    assert "holds an index.json already" in graphmill.error(*words, "dump")
    assert "cannot be the folder" in graphmill.error(*words, "feed0.npy")


@pytest.mark.parametrize("flags", [[], ["--reference"]])
def test_a_dump_has_the_first_hundred_trips(graphmill, flags):
    graphmill.text("run", *loop(graphmill, 120), "--dump", "dump", *flags)
    trips = [entry for entry in index_of(graphmill) if entry["name"] == "twice"]
    assert [(entry["trip"], entry["trips"]) for entry in trips] == [(trip, 120) for trip in range(100)]
    assert np.load(graphmill.folder / "dump" / "twice@3.npy").tolist() == [0, 16]


def test_the_check_names_a_node_whose_nan_a_fused_step_would_hide(graphmill):
    nodes = [node("Neg", ["x"], "a"), node("Sqrt", ["a"], "b"), node("IsNaN", ["b"], "c")]
    model = make_model([*nodes, node("Where", ["c", "x", "b"], "y")], {"x": [2, 3]}, ["y"])
    error = graphmill.error("run", model, *graphmill.feed({"x": -X}), "--check-finite", "--dump", "dump")
    assert "model.onnx: node 'b_node' (Sqrt) gives NaN at [0, 1] of 'b'" in error
    assert list(dumped(graphmill)) == ["x", "a", "b"]


def test_the_check_names_the_trip_of_an_overflow(graphmill):
    error = graphmill.error("run", *loop(graphmill, 200), "--check-finite")
    assert "node 'double' (Add) gives inf at [1] of 'twice', after 127 finite results" in error


def test_the_check_lets_masks_pass_and_still_sees_a_later_overflow(graphmill):
    nodes = [node("Add", ["x", "mask"], "a"), node("Softmax", ["a"], "b"), node("Log", ["b"], "y")]
    mask = np.array([0, 0, -np.inf], np.float32)
    for model, feeds in [
        (make_model(nodes, {"x": [2, 3]}, ["y"], {"mask": mask}), {"x": X}),
        (make_model(nodes, {"x": [2, 3], "mask": [3]}, ["y"]), {"x": X, "mask": mask}),
    ]:
        words = ["run", model, *graphmill.feed(feeds), "--check-finite"]
        masked = graphmill.call(*words, "--fetch", "b")
        assert masked.returncode == 0
        assert ("warning: input 'mask' holds -inf at [2]" in masked.stderr) == ("mask" in feeds)
        assert "node 'y_node' (Log) gives -inf at [0, 2]" in graphmill.call(*words).stderr


def test_the_check_names_a_feed_or_constant_with_nan(graphmill):
    flags = [*graphmill.feed({"x": np.where(X == 3, np.nan, X)}), "--check-finite"]
    assert "input 'x' holds NaN at [0, 2]" in graphmill.error("run", dense(), *flags)
    model = make_model([node("MatMul", ["x", "w"], "y")], {"x": [2, 3]}, ["y"], {"w": WEIGHTS * np.nan})
    assert "reads a constant with NaN" in graphmill.error(
        "run", model, *graphmill.feed({"x": X}), "--check-finite"
    )


def test_the_check_stops_training_before_a_checkpoint_is_spoilt(graphmill):
    words = ["train", written(graphmill, SQUARING), "--init", "init", "--step", "step", "--check-finite"]
    assert graphmill.json(*words, "--steps", "2")["steps"] == 2
    error = graphmill.error(*words, "--steps", "9", "--save-checkpoint", "saved")
    assert "after 2 steps: node 'square' (Mul) gives inf at [1]" in error
    assert not (graphmill.folder / "saved.index").exists()


def verified(graphmill, model, feeds, expected, *flags):
    np.savez(graphmill.folder / "expected.npz", **expected)
    done = graphmill.call(
        "verify", model, *graphmill.feed(feeds), "--expect", "expected.npz", "--json", *flags
    )
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["agrees"] else 1)
    return report


def test_verify_makes_up_inputs_and_takes_compiled_models(graphmill):
    graphmill.text("compile", dense(), "-o", "model.gmill")
    for model in [dense(), "model.gmill"]:
        assert graphmill.text("verify", model).endswith("The compiled model agrees with the reference.\n")


def test_verify_names_the_first_inner_tensor_that_no_flag_mends(graphmill):
    right = {"y": dense_result(X), "hidden": np.maximum(X @ WEIGHTS, 0), "product": X @ WEIGHTS}
    assert verified(graphmill, dense(), {"x": X}, right)["agrees"]
    wrong = right | {"y": right["y"] * 1.01, "hidden": right["hidden"] * 1.01}
    report = verified(graphmill, dense(), {"x": X}, wrong)
    assert (report["first_difference"]["name"], report["first_difference"]["node"]) == ("hidden", "rectify")
    assert (report["cause"], report["flags"]) == ("reference", None)
    assert verified(graphmill, dense(), {"x": X}, wrong, "--tolerance", "0.02")["agrees"]


@pytest.mark.parametrize(
    "element, fed, other",
    [
        (TensorProto.INT64, [2**60, 5], [2**60 + 1, 5]),
        (TensorProto.STRING, ["a", "b"], ["a", "c"]),
        (TensorProto.FLOAT, [np.nan, np.inf, 1], [np.nan, -np.inf, 1]),
        (TensorProto.FLOAT, [np.nan, 1], [0.0, 1]),
        (TensorProto.FLOAT, [1.0, 1], [[1.0, 1]]),
    ],
)
def test_verify_allows_no_difference_but_in_finite_floats(graphmill, element, fed, other):
    model = make_model([node("Identity", ["x"], "y")], {"x": None}, ["y"], element=element)
    assert verified(graphmill, model, {"x": np.array(fed)}, {"y": fed})["agrees"]
    assert not verified(graphmill, model, {"x": np.array(fed)}, {"y": other}, "--tolerance", "9")["agrees"]


def test_verify_allows_for_a_model_that_magnifies_rounding(graphmill):
    x = np.random.default_rng(0).random(64, np.float32)
    nodes = [node("Add", ["x", "large"], "a"), node("Sub", ["a", "large"], "y")]
    model = make_model(nodes, {"x": [64]}, ["y"], {"large": np.array(30000, np.float32)})
    assert verified(graphmill, model, {"x": x}, {"y": x})["agrees"]
    text = graphmill.text("verify", model, *graphmill.feed({"x": x}), "--expect", "expected.npz")
    assert "The model magnifies rounding" in text
    assert "magnifies" not in graphmill.text("verify", dense())
    assert not verified(graphmill, model, {"x": x}, {"y": x}, "--tolerance", "1e-4")["agrees"]
    assert not verified(graphmill, model, {"x": x}, {"y": x + 0.5})["agrees"]


def test_verify_finds_the_kernel_whose_sum_overflows(graphmill):
    x = np.full((2, 64), 1e37, np.float32)
    nodes = [node("ReduceMean", ["x"], "a"), node("Log", ["a"], "y")]
    model = make_model(nodes, {"x": x.shape}, ["y"])
    done = graphmill.call("verify", model, *graphmill.feed({"x": x}))
    assert done.returncode == 1
    assert "At fault: the kernel family reduction, at node 'a_node'" in done.stdout
    assert done.stdout.endswith("The results agree with: --disable reduction\n")
    assert graphmill.json("verify", model, *graphmill.feed({"x": x}), "--disable", "reduction")["agrees"]


def test_verify_gives_each_trial_fresh_variables_and_random_numbers(graphmill):
    report = graphmill.json("verify", written(graphmill, SQUARING), "--init", "init", "--step", "step")
    assert [tensor["name"] for tensor in report["tensors"]] == ["v"]
    model = make_model([node("RandomNormalLike", ["x"], "y")], {"x": [64]}, ["y"])
    assert graphmill.json("verify", model)["agrees"]


def test_verify_lists_an_expected_variable_that_the_step_does_not_update(graphmill):
    reading = '%factor = ReadVariable() {name="w", type=float32[2]}\n%squared = Mul(%v, %factor)'
    text = SQUARING.replace("%squared = Mul(%v, %v)", reading)
    text += '%other = AssignVariable(%start) {name="w", type=float32[2]}\n'
    flags = ["--init", "init", "--init", "other", "--step", "step"]
    report = verified(graphmill, written(graphmill, text), {}, {"v": [1, 1e12], "w": [7.0, 7]}, *flags)
    assert [tensor["name"] for tensor in report["tensors"]] == ["v"]
    assert report["not_compared"] == ["w"]


def test_verify_says_once_how_to_give_an_input_that_it_cannot_make_up(graphmill):
    model = make_model([node("Identity", ["x"], "y")], {"x": None}, ["y"])
    assert graphmill.error("verify", model).count("--shape") == 1


def test_verify_refuses_what_it_cannot_compare(graphmill):
    assert "a number from 0 up" in graphmill.error("verify", dense(), "--tolerance", "nan", status=2)
    np.savez(graphmill.folder / "expected.npz", y=X)
    assert "no value is given for input 'x'" in graphmill.error("verify", dense(), "--expect", "expected.npz")
    np.savez(graphmill.folder / "expected.npz", absent=X)
    assert "absent" in graphmill.error(
        "verify", dense(), *graphmill.feed({"x": X}), "--expect", "expected.npz"
    )


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_slow_start_shows_progress_on_a_terminal_only(graphmill, is_terminal):
    # The loop is an init node, so it runs while the model is read, until the limit ends it.
    endless = LOOP.replace("\n%n = Input() {type=int32[]}", "\n%n = Constant() {value=int32[]{2000000000}}")
    endless = endless.replace(
        "\n%x = Input() {type=float32[2]}", "\n%x = Constant() {value=float32[2]{0, 0}}"
    )
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    graphmill.call("run", written(graphmill, endless), "--init", "y", "--time-limit", "1.5", stderr=theirs)
    os.write(theirs, b"the end")
    shown = b""
    while not shown.endswith(b"the end"):
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    before = shown.partition(b"graphmill: error:")[0]
    assert before.endswith(b" s  reading the model\x1b[K\r\x1b[K") if is_terminal else before == b""
