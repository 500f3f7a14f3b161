"""If, Loop, Scan and model-local functions."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import declare, floats, model, node, subgraph

MODES = pytest.mark.parametrize("mode", [[], ["--reference"]], ids=["optimised", "reference"])
X = floats(3, 2)


def choose(then_nodes: list, else_nodes: list, inputs: list, weights=()) -> onnx.ModelProto:
    """The branches give `a` and `b`."""
    branches = {"then_branch": subgraph(then_nodes, "", "a"), "else_branch": subgraph(else_nodes, "", "b")}
    return model([node("If", "c", "y", **branches)], [declare("c", [], bool), *inputs], weights=weights)


@MODES
@pytest.mark.parametrize(("condition", "expected"), [(True, X * 2), (False, X.ravel())])
def test_branches_capture_outer_values_and_may_differ_in_rank(graphmill, mode, condition, expected):
    weights = {"two": np.float32(2), "flat": np.array([-1])}
    graph = choose(
        [node("Mul", "x two", "a")], [node("Reshape", "x flat", "b")], [declare("x", ["n", 2])], weights
    )
    np.testing.assert_array_equal(
        graphmill.run(graph, {"c": np.array(condition), "x": X}, *mode)["y"], expected, strict=True
    )


@MODES
@pytest.mark.parametrize("shape", [[3, 2], ["n", "m"]])
def test_a_branch_that_cannot_run_fails_only_when_taken(graphmill, mode, shape):
    squeeze = node("Squeeze", "x axes", "a", name="faulty")
    graph = choose([squeeze], [node("Neg", "x", "b")], [declare("x", shape)], {"axes": np.array([0])})
    np.testing.assert_array_equal(graphmill.run(graph, {"c": np.array(False), "x": X}, *mode)["y"], -X)
    assert "faulty" in graphmill.error("run", graph, *graphmill.feed({"c": np.array(True), "x": X}), *mode)


@MODES
def test_what_follows_branches_of_different_ranks_knows_its_rank(graphmill, mode):
    graph = choose(
        [node("Squeeze", "x axes", "a")],
        [node("Identity", "x", "b")],
        [declare("x", ["n", "m"])],
        {"axes": np.array([0])},
    )
    graph.graph.node[0].output[0] = "either"
    graph.graph.node.append(node("Einsum", "either", "y", equation="...i->i..."))
    np.testing.assert_array_equal(graphmill.run(graph, {"c": np.array(False), "x": X}, *mode)["y"], X.T)
    found = graphmill.run(graph, {"c": np.array(True), "x": X[:1]}, *mode)["y"]
    np.testing.assert_array_equal(found, X[0], strict=True)


def test_unsupported_ops_in_a_branch_are_listed(graphmill):
    graph = choose([node("Levitate", "x", "a")], [node("Neg", "x", "b")], [declare("x", [2])])
    assert graphmill.json("inspect", graph)["unsupported_ops"] == {"Levitate": 1}


def test_a_merged_decoder_takes_a_cache_of_any_length_or_none(graphmill):
    graph = choose(
        [node("Concat", "past x", "a", axis=0)],
        [node("Identity", "x", "b")],
        [declare("past", ["p", 2]), declare("x", ["n", 2])],
    )
    for length, use_cache in [(0, False), (0, True), (1, False), (4, True)]:
        past = floats(length, 2)
        found = graphmill.run(graph, {"c": np.array(use_cache), "past": past, "x": X})["y"]
        np.testing.assert_array_equal(found, np.concatenate([past, X]) if use_cache else X)


@MODES
@pytest.mark.parametrize(
    ("most", "first", "trips"), [(2, True, 2), (9, True, 4), (0, True, 0), (-1, True, 0), (9, False, 0)]
)
def test_a_loop_grows_its_variables_and_collects_its_trips(graphmill, mode, most, first, trips):
    body = subgraph(
        [
            node("Less", "i three", "again"),
            node("Cast", "i", "factor", to=onnx.TensorProto.FLOAT),
            node("Mul", "x factor", "scaled"),
            node("Concat", "rows scaled", "more", axis=0),
        ],
        "i go rows",
        "again more scaled",
    )
    inputs = [declare("most", [], np.int64), declare("first", [], bool), declare("x", ["n", 2])]
    graph = model(
        [node("Loop", "most first x", "joined each", body=body)],
        inputs,
        "joined each",
        {"three": np.array(3)},
    )
    found = graphmill.run(graph, {"most": np.array(most), "first": np.array(first), "x": X}, *mode)
    each = X * np.arange(trips, dtype=np.float32)[:, None, None]
    np.testing.assert_array_equal(found["each"], each, strict=True)
    np.testing.assert_array_equal(found["joined"], np.concatenate([X, *each]), strict=True)


@MODES
@pytest.mark.parametrize(("inputs", "trips"), [("two _", 2), ("nine _", 4), ("_ _", 4)])
def test_a_loop_without_a_condition_input_stops_when_its_body_says_so(graphmill, mode, inputs, trips):
    body = subgraph([node("Less", "i limit", "again")], "i go", "again i")
    weights = {"two": np.array(2), "nine": np.array(9)}
    graph = model([node("Loop", inputs, "y", body=body)], [declare("limit", [], np.int64)], weights=weights)
    np.testing.assert_array_equal(graphmill.run(graph, {"limit": np.array(3)}, *mode)["y"], np.arange(trips))


def test_a_long_loop_collects_in_linear_time(graphmill):
    body = subgraph([], "i go", "go i")
    graph = model([node("Loop", "most _", "y", body=body)], [declare("most", [], np.int64)])
    np.testing.assert_array_equal(graphmill.run(graph, {"most": np.array(200_000)})["y"], np.arange(200_000))


def test_deeply_nested_loops_load_quickly(graphmill):
    inner = node("Concat", "v20 x", "r20", axis=0)
    for depth in reversed(range(20)):
        body = subgraph([inner], f"i{depth} c{depth} v{depth + 1}", f"c{depth} r{depth + 1}")
        inner = node("Loop", f"one _ v{depth}", f"r{depth}", body=body)
    graph = model([node("Identity", "x", "v0"), inner], [declare("x", [3, 2])], "r0", {"one": np.array(1)})
    np.testing.assert_array_equal(graphmill.run(graph, {"x": X})["r0"], np.concatenate([X, X]))


SUMS = subgraph(
    [node("Add", "total item", "next"), node("Identity", "next", "seen")], "total item", "next seen"
)


@MODES
@pytest.mark.parametrize("length", [0, 4])
def test_scan_heeds_axes_and_directions(graphmill, mode, length):
    options = {
        "scan_input_axes": [-1],
        "scan_input_directions": [1],
        "scan_output_axes": [1],
        "scan_output_directions": [1],
    }
    scan = node("Scan", "start x", "last all", body=SUMS, num_scan_inputs=1, **options)
    graph = model([scan], [declare("x", [3, "n"])], "last all", {"start": np.zeros(3, np.float32)})
    x = floats(3, length)
    found = graphmill.run(graph, {"x": x}, *mode)
    np.testing.assert_allclose(found["last"], x.sum(1), atol=1e-6)
    np.testing.assert_allclose(found["all"], x[:, ::-1].cumsum(1)[:, ::-1], atol=1e-6, strict=True)


@MODES
def test_the_first_scan_gives_each_member_of_a_batch_its_own_length(graphmill, mode):
    scan = node("Scan", "lengths start x", "last all", body=SUMS, num_scan_inputs=1, directions=[1])
    weights = {"lengths": np.array([3, 2]), "start": np.zeros((2, 1), np.float32)}
    graph = model([scan], [declare("x", [2, 3, 1])], "last all", weights, opset=8)
    found = graphmill.run(graph, {"x": np.arange(6, dtype=np.float32).reshape(2, 3, 1)}, *mode)
    assert found["last"].tolist() == [[3], [7]]
    assert found["all"][..., 0].tolist() == [[2, 3, 3], [4, 7, 0]]


def test_scanned_inputs_must_be_equally_long(graphmill):
    scan = node("Scan", "a b", "y", body=subgraph([node("Add", "p q", "r")], "p q", "r"), num_scan_inputs=2)
    graph = model([scan], [declare("a", ["n"]), declare("b", ["m"])])
    assert "differ in length" in graphmill.error(
        "run", graph, *graphmill.feed({"a": floats(2), "b": floats(3)})
    )


def function(name: str, inputs: str, outputs: str, nodes: list, opset: int = 17, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), outputs.split(), nodes, opsets, **options)


def with_functions(nodes: list, outputs: str, *functions) -> onnx.ModelProto:
    graph = model(nodes, [declare("x", [3, 2])], outputs)
    graph.functions.extend(functions)
    return graph


def referring(inner: onnx.NodeProto, name: str, reference: str) -> onnx.NodeProto:
    inner.attribute.add(name=name, ref_attr_name=reference, type=onnx.AttributeProto.FLOAT)
    return inner


def test_function_attributes_come_from_the_call_then_the_function_then_the_op(graphmill):
    leak = function(
        "Leak", "a", "b", [referring(node("LeakyRelu", "a", "b"), "alpha", "slope")], attributes=["slope"]
    )
    call = referring(node("Leak", "a", "b", domain="local"), "slope", "rate")
    half = function("Half", "a", "b", [call], attribute_protos=[helper.make_attribute("rate", 0.5)])
    calls = [
        node("Half", "x", "p", domain="local", rate=2.0),
        node("Half", "x", "q", domain="local"),
        node("Leak", "x", "r", domain="local"),
    ]
    found = graphmill.run(with_functions(calls, "p q r", leak, half), {"x": X})
    for name, slope in [("p", 2), ("q", 0.5), ("r", 0.01)]:
        np.testing.assert_allclose(found[name], np.where(X < 0, X * slope, X), rtol=1e-6)


def test_a_function_has_its_own_opset_names_and_overloads(graphmill):
    old = function("F", "a", "b a", [node("Unsqueeze", "a", "x", axes=[0]), node("Neg", "x", "b")], opset=11)
    truth = node("Constant", "", "c", value=numpy_helper.from_array(np.array(True)))
    branch = subgraph([node("Clip", "a low", "x")], "", "x")
    other = function(
        "F",
        "a low",
        "b",
        [truth, node("If", "c", "b", then_branch=branch, else_branch=branch)],
        overload="other",
    )
    calls = [node("F", "x", "p same", domain="local"), node("F", "p", "q", domain="local", overload="other")]
    found = graphmill.run(with_functions(calls, "q same", old, other), {"x": X})
    np.testing.assert_array_equal(found["q"], -X[None], strict=True)
    np.testing.assert_array_equal(found["same"], X)


def test_a_recursive_function_is_refused(graphmill):
    first = function("F", "a", "b", [node("G", "a", "b", domain="local")])
    second = function("G", "a", "b", [node("F", "a", "b", domain="local")])
    graph = with_functions([node("F", "x", "y", domain="local")], "y", first, second)
    assert "local.F calls itself" in graphmill.error("inspect", graph)
