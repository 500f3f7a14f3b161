"""The graph builder still takes the names of ops that have been merged into others."""

import numpy as np

import graphmill as gm


def test_a_retired_op_has_its_old_outputs():
    graph = gm.Graph()
    boxes = graph.constant(np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9], [5, 5, 6, 6]]))
    limits = [np.int32(3), np.float32(0.5), np.float32(0), np.float32(0)]
    kept, scores = graph.op_outputs("SuppressBoxes", boxes, graph.input("scores", "float32", [3]), *limits)
    graph.output("kept", kept)
    graph.output("best", scores)
    results = graph.compile().run({"scores": np.float32([0.5, 0.75, 0.25])})
    np.testing.assert_array_equal(results["kept"], np.int32([1, 2]), strict=True)
    np.testing.assert_array_equal(results["best"], np.float32([0.75, 0.25]), strict=True)


def test_a_retired_op_takes_its_old_attributes_in_a_loop_too():
    graph = gm.Graph()
    size = np.int32([1, 4])
    _, y = graph.while_loop(
        [0, graph.input("x", "float32", [1, 1, 2, 1])],
        lambda trip, _: graph.op("Less", trip, 1),
        lambda trip, x: [
            graph.op("Add", trip, 1),
            graph.op("ResizeImage", x, size, interpolation="linear", half_pixel_centres=True),
        ],
    )
    graph.output("y", y)
    results = graph.compile().run({"x": np.float32([0, 4]).reshape(1, 1, 2, 1)})
    np.testing.assert_array_equal(results["y"].ravel(), [0, 1, 3, 4])
