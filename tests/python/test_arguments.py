"""The forms that Python's values take on their way into a graph, an option or a buffer."""

from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper

import graphmill as gm

NEGATION = b'gmir 1\n%x = Input() {type=float32[n]}\n%y = Neg(%x)\nOutput(%y) {name="y"}\n'


def result_of(build, dtype):
    graph = gm.Graph()
    graph.output("y", build(graph, graph.input("x", dtype, [None, 2])))
    return graph.compile().run({"x": np.array([[1, 2], [3, 4]], "f" if dtype == "bfloat16" else dtype)})["y"]


@pytest.mark.parametrize(
    "op, dtype, operand, expected",
    [
        ("Gather", "float32", 0, [1, 2]),
        ("Gather", "uint8", -1, [3, 4]),
        ("Gather", "float16", [1], [[3, 4]]),
        ("TopK", "float32", 1, [[2], [4]]),
        ("Add", "float32", [1, 2], [[2, 4], [4, 6]]),
        ("Add", "int32", [1, 2], [[2, 4], [4, 6]]),
        ("Mul", "bfloat16", 0.5, [[0.5, 1], [1.5, 2]]),
        ("Mul", "float64", 0.1, [[0.1, 0.2], [3 * 0.1, 0.4]]),
    ],
)
def test_a_number_takes_the_type_that_the_op_needs(op, dtype, operand, expected):
    assert result_of(lambda graph, x: graph.op(op, x, operand), dtype).tolist() == expected


@pytest.mark.parametrize(
    "dtype, operand, message",
    [("uint8", 300, "does not fit"), ("float16", 1e6, "does not fit"), ("int32", 0.5, "must be int32")],
)
def test_a_number_that_would_lose_its_value_is_refused(dtype, operand, message):
    with pytest.raises(gm.Error, match=message):
        result_of(lambda graph, x: graph.op("Add", x, operand), dtype)


@pytest.mark.parametrize("value", [0.0, 2, np.ones((1, 2))])
def test_a_branch_may_give_one_number_or_array(value):
    found = result_of(
        lambda graph, _: graph.if_else(graph.constant(True), lambda: value, lambda: value)[0], "int8"
    )
    np.testing.assert_array_equal(found, value)


def test_a_number_takes_the_type_of_its_variable():
    graph = gm.Graph()
    graph.variable("v", np.float64(0))
    graph.assign("v", 0.1)
    graph.output("v", graph.read("v"))
    graph.output("i", graph.while_loop([np.int32(0)], lambda i: graph.op("Less", i, 3), lambda _: 7)[0])
    assert graph.compile().run() == {"v": 0.1, "i": 7}


def test_a_custom_op_gets_vectors_from_the_builder_and_in_an_onnx_subgraph():
    ops = {"com.example.Scale": gm.CustomOp(lambda inputs, attributes: [inputs[0] * attributes["by"][0]])}
    graph = gm.Graph(ops)
    graph.output("y", graph.op("com.example.Scale", graph.input("x", "float32", [1]), by=2.0))
    assert graph.compile().run({"x": [1]})["y"] == 2

    def declared(name, element=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, element, None)

    def branch(name, by):
        node = helper.make_node("Scale", ["x"], [name], domain="com.example", by=by)
        return helper.make_graph([node], name, [], [declared(name)])

    node = helper.make_node("If", ["c"], ["y"], then_branch=branch("a", 2.0), else_branch=branch("b", 3.0))
    outer = helper.make_graph(
        [node], "outer", [declared("x"), declared("c", TensorProto.BOOL)], [declared("y")]
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    model = gm.load(helper.make_model(outer, opset_imports=opsets).SerializeToString(), custom_ops=ops)
    assert [model.run({"x": [1], "c": flag})["y"] for flag in (True, False)] == [2, 3]


def test_options_take_numpys_numbers_a_scalars_shape_and_a_repeated_fetch():
    any_rank = NEGATION.replace(b"[n]", b"[*]")
    model = gm.load(any_rank, threads=np.int64(2), shape={"x": ()}, fetch=["y", "y"])
    assert model.outputs == [("y", "float32", ())]


class LazilyNegated:
    """As PyTorch's tensors may be: DLPack shows the memory, which lacks the sign."""

    def __init__(self, stored):
        self.stored = stored
        self.__dlpack__ = stored.__dlpack__
        self.detach = self.resolve_conj = lambda: self

    def resolve_neg(self):
        return SimpleNamespace(contiguous=lambda: -self.stored)


def test_a_tensors_pending_sign_is_applied():
    assert gm.load(NEGATION).run({"x": LazilyNegated(np.float32([1, 2]))})["y"].tolist() == [1, 2]


def test_bytes_are_one_string():
    graph = gm.Graph()
    graph.output("y", graph.input("x", np.str_))
    assert graph.compile().run({"x": b"ab"})["y"].tolist() == "ab"


def test_a_path_with_a_zero_byte_is_refused():
    with pytest.raises(ValueError, match="zero byte"):
        gm.load("model.onnx\0.txt")


def test_a_buffer_may_lie_on_a_feed_and_one_that_is_too_small_is_left_alone():
    model = gm.load(NEGATION)
    memory = np.arange(5, dtype=np.float32)
    model.run({"x": memory[:4]}, out={"y": memory[1:]})
    assert memory.tolist() == [0, 0, -1, -2, -3]
    with pytest.raises(gm.Error, match="its buffer is"):
        model.run({"x": [7, 7, 7]}, out={"y": memory[:1]})
    assert memory.tolist() == [0, 0, -1, -2, -3]


def test_writing_to_a_result_changes_no_constant_variable_feed_or_other_result():
    graph = gm.Graph()
    graph.variable("v", [1.0])
    x = graph.input("x", "float32", [1])
    negated = graph.op("Neg", x)
    for name, value in {"c": [5.0], "v": graph.read("v"), "same": x, "a": negated, "b": negated}.items():
        graph.output(name, value)
    model = graph.compile()
    feed = np.float32([2])
    for _ in range(2):
        results = model.run({"x": feed}).values()
        for result in results:
            result += 100
        assert [result.item() for result in results] == [105, 101, 102, 98, 98]
