"""`run`, and the flags that choose and feed the graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_models import WEIGHTS, dense, dense_result, difference, identity, with_unknown_ops

X = np.float32([[1, 2, 3], [-1, 0, 0.5]])


@pytest.mark.parametrize(
    "flags", [[], ["--reference"], ["--threads", "3"], ["--shape", "x=2x3"], ["--disable", "fold-constants"]]
)
def test_flags_keep_the_answer(graphmill, flags):
    assert_allclose(graphmill.run(dense(), {"x": X}, *flags)["y"], dense_result(X), rtol=1e-5)


@pytest.mark.parametrize("file", ["x.npy", "rate=0.1.npy"])
@pytest.mark.parametrize("prefix", ["", "a=b:0,c="])
def test_names_and_files_may_hold_equals_signs_and_a_sole_input_needs_no_name(graphmill, prefix, file):
    np.save(graphmill.folder / file, X)
    assert_array_equal(graphmill.run(identity(source="a=b:0,c"), {}, "-i", prefix + file)["y"], X)


def test_repeatable_flags_leave_the_model_alone(graphmill):
    feeds = graphmill.feed({"left": np.float32([[5, 7]]), "right": np.float32([[1, 2]])})
    for flags in (["--fetch", "y", *feeds], [*feeds, "--fetch", "y"], [*feeds, "--shape", "left=1x2"]):
        assert graphmill.text("run", *flags, difference()) == "y: float32[1, 2]\n  4, 5\n"


def test_fetches_come_in_the_order_asked(graphmill):
    results = graphmill.run(dense(), {"x": X}, "--fetch", "y", "--fetch", "product", "--fetch", "y")
    assert list(results) == ["y", "product"]
    assert_allclose(results["product"], X @ WEIGHTS)


def test_feeding_an_inner_tensor_cuts_the_graph(graphmill):
    assert_allclose(graphmill.run(dense(), {"hidden": np.zeros((1, 4), np.float32)})["y"], [[0.25] * 4])


def test_unsupported_ops_that_are_not_needed_do_no_harm(graphmill):
    results = graphmill.run(with_unknown_ops(), {"x": np.float32([-1, 2])}, "--fetch", "hidden")
    assert results["hidden"].tolist() == [0, 2]


def test_values_that_fit_are_converted(graphmill):
    assert_array_equal(graphmill.run(identity(), {"x": np.array([0.1])})["y"], np.float32([0.1]), strict=True)


@pytest.mark.parametrize(
    ("array", "view"),
    [
        (np.float32([0.5, np.nan, -np.inf]), "y: float32[3]\n  0.5, nan, -inf\n"),
        (np.array(True), "y: bool[]\n  true\n"),
        (np.uint64([2**64 - 1]), "y: uint64[1]\n  18446744073709551615\n"),
        (np.zeros((0, 2), np.int8), "y: int8[0, 2]\n"),
        (
            np.float32([[np.nan, *range(1, 10)], [-5, 99, *range(8)]]),
            "y: float32[2, 10]\n  nan, 1, 2, 3, 4, 5, 6, 7, ... (12 more)\n"
            "  min -5 at [1, 0], max 99 at [1, 1], 1 NaN\n",
        ),
    ],
)
def test_outputs_are_shown_briefly(graphmill, array, view):
    assert graphmill.text("run", identity(array.dtype), *graphmill.feed({"x": array})) == view


def test_json_holds_every_value(graphmill):
    feeds = graphmill.feed({"x": np.float32([[0.5, np.nan], [np.inf, -np.inf]])})
    values = [0.5, "NaN", "Infinity", "-Infinity"]
    output = {"name": "y", "type": "float32", "shape": [2, 2], "values": values}
    assert graphmill.json("run", identity(), *feeds) == {"outputs": [output]}


def test_names_need_not_be_utf8(graphmill):
    model = identity(source="in?", result="out?").SerializeToString()
    (graphmill.folder / "latin.onnx").write_bytes(
        model.replace(b"in?", b"in\xe9").replace(b"out?", b"out\xe9")
    )
    np.save(graphmill.folder / "x.npy", X)
    result = graphmill.json("run", "latin.onnx", "-i", b"in\xe9=x.npy", "--fetch", b"out\xe9", "-o", "y.npz")
    assert result["outputs"][0]["name"] == "out\N{REPLACEMENT CHARACTER}"
    assert b"out\xe9.npy" in (graphmill.folder / "y.npz").read_bytes()


def test_a_pin_becomes_a_constant(graphmill):
    np.save(graphmill.folder / "x.npy", X.astype(np.float64))
    np.testing.assert_array_equal(graphmill.run(identity(), {}, "--pin", "x=x.npy")["y"], X, strict=True)
