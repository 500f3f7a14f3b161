"""Feeds, fetches, input shapes, and graphs that are ill-formed."""

import numpy as np
import pytest
from onnx import helper
from onnx_models import declare, model, node

X = np.float32([1, -2])
INPUT = declare("x", [2])


def test_nodes_may_be_unsorted_and_very_deep(graphmill):
    depth = 50_001
    nodes = [node("Neg", f"t{step}", f"t{step + 1}") for step in reversed(range(depth))]
    found = graphmill.run(model(nodes, [declare("t0", [2])], f"t{depth}"), {"t0": X})
    assert found[f"t{depth}"].tolist() == [-1, 2]


def test_what_is_cut_off_or_pruned_cannot_fail_the_model(graphmill):
    nodes = [
        node("Mystery", "x", "before"),
        node("Neg", "before", "middle"),
        node("Mystery", "middle undefined y", "y"),
    ]
    found = graphmill.run(model(nodes, [INPUT]), {"before": X}, "--fetch", "middle")
    assert found["middle"].tolist() == [-1, 2]


@pytest.mark.parametrize("first_op", ["Abs", "Mystery"])
def test_a_fed_inner_tensor_has_the_models_element_type_and_any_size(graphmill, first_op):
    graph = model([node(first_op, "x", "inner"), node("Neg", "inner", "y")], [INPUT])
    if first_op == "Mystery":
        graph.graph.value_info.append(declare("inner", [2]))
    found = graphmill.run(graph, {"inner": np.float64([1, 2, 3])})["y"]
    np.testing.assert_array_equal(found, np.float32([-1, -2, -3]), strict=True)


def test_one_output_of_a_node_may_be_fed(graphmill):
    graph = model([node("Split", "x", "a b"), node("Sub", "a b", "y")], [INPUT])
    assert graphmill.run(graph, {"x": X, "b": np.float32([10])})["y"].tolist() == [-9]


def test_a_weight_listed_as_an_input_is_constant_unless_fed(graphmill):
    graph = model([node("Add", "x w", "y")], [INPUT, declare("w", [2])], weights={"w": np.float32([5, 5])})
    assert graphmill.run(graph, {"x": X})["y"].tolist() == [6, 3]
    assert graphmill.run(graph, {"x": X, "w": X})["y"].tolist() == [2, -4]


def test_a_name_may_gain_or_lose_the_suffix_zero(graphmill):
    graph = model([node("Neg", "x:0", "y")], [declare("x:0", [2])])
    assert graphmill.run(graph, {"x": X}, "--fetch", "y:0")["y:0"].tolist() == [-1, 2]


def test_an_exact_name_wins_over_one_with_a_suffix(graphmill):
    graph = model([node("Neg", "x", "y"), node("Abs", "x", "y:0")], [INPUT])
    assert graphmill.run(graph, {"x": X}, "--fetch", "y:0")["y:0"].tolist() == [1, 2]


@pytest.mark.parametrize("dim", [None, -1, "", "?", "None", "-1", "shared"])
def test_axes_with_no_real_name_or_one_that_the_feeds_contradict_are_independent(graphmill, dim):
    graph = model([node("Concat", "a b", "y", axis=0)], [declare("a", [dim]), declare("b", [dim])])
    assert graphmill.run(graph, {"a": X, "b": X[:1]})["y"].tolist() == [1, -2, 1]


def test_dimensions_keep_their_names_or_get_unused_ones(graphmill):
    graph = model([node("Neg", "x", "y")], [declare("x", ["batch", None, "?", "x_1", 3])])
    assert "float32[batch, x_1_, x_2, x_1, 3]" in graphmill.text("inspect", graph)


def test_an_input_that_nothing_reads_stays_an_input_of_the_whole_model(graphmill):
    graph = model([node("Neg", "x", "y")], [INPUT, declare("mask", ["length"], np.int64)])
    assert "int64[length]" in graphmill.text("inspect", graph)
    assert "mask" not in graphmill.text("inspect", graph, "--fetch", "y")
    assert graphmill.run(graph, {"x": X})["y"].tolist() == [-1, 2]


def test_declared_inner_and_output_shapes_are_only_hints(graphmill):
    graph = model([node("Neg", "x", "inner"), node("Abs", "inner", "y")], [INPUT])
    graph.graph.value_info.append(declare("inner", [7]))
    graph.graph.output[0].CopyFrom(declare("y", [3, 3]))
    assert graphmill.run(graph, {"x": X})["y"].tolist() == [1, 2]


def test_all_unsupported_ops_are_listed_at_once(graphmill):
    branch = helper.make_graph([node("Hidden", "c", "d")], "branch", [], [declare("d", None)])
    nodes = [
        node("Mystery", "x", "a"),
        node("Mystery", "a", "b"),
        node("Relu", "b", "c", domain="org.example"),
        node("Wrapper", "x", "y", body=branch),
    ]
    graph = model(nodes, [INPUT])
    listed = "Hidden (1 node), Mystery (2 nodes), Wrapper (1 node), org.example.Relu (1 node)"
    assert listed in graphmill.error("run", graph, *graphmill.feed({"x": X}))
    assert "org.example.Relu" in graphmill.text("inspect", graph)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Add", "x y", "a"), node("Neg", "a", "y")], "cycle"),
        ([node("Add", "x y", "y")], "cycle"),
        ([node("Add", "x z", "y", name="sum")], "node 'sum' (Add): nothing defines its input 'z'"),
        ([node("Neg", "x", "z")], "nothing defines the output 'y'"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "'y' is defined more than once"),
        ([node("Neg", "x", "x"), node("Abs", "x", "y")], "'x' is defined more than once"),
    ],
)
def test_an_ill_formed_graph_is_refused(graphmill, nodes, message):
    assert message in graphmill.error("bench", model(nodes, [INPUT]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-i", "pixel=x.npy"], "did you mean 'pixels'?"),
        (["-i", "image=x.npy"], "Its inputs: 'pixels'"),
        (["--fetch", "logit"], "did you mean 'logits'?"),
        (["-i", "pixels=x.npy", "-i", "pixels:0=x.npy"], "fed twice"),
        (["--shape", "pixels=3"], "has the shape [2], so it cannot be given [3]"),
        (["--shape", "logits=2"], "neither an input nor fed"),
    ],
)
def test_a_request_that_does_not_suit_the_model_is_explained(graphmill, tmp_path, flags, message):
    np.save(tmp_path / "x.npy", X)
    graph = model([node("Neg", "pixels", "logits")], [declare("pixels", [2])], "logits")
    assert message in graphmill.error("run", graph, *flags)


def test_an_input_of_an_unsupported_type_is_named(graphmill):
    graph = model([node("Identity", "x", "y")], [declare("x", [2], np.complex64)])
    assert "'x' has the type complex64" in graphmill.error("run", graph)
    assert "complex64" in graphmill.text("inspect", graph)
