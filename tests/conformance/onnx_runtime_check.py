"""Compares one ONNX node with ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import ValueInfoProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def check(graphmill, op: str, inputs: list, outputs=1, fed=(0,), opset=17, tolerance=2e-5, **attributes):
    """Inputs are arrays or None. Those at the positions `fed` are fed, and the others are weights.

    `outputs` is a count, or the outputs' names with "" for those left out."""
    domain, _, name = op.rpartition(".")
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    arrays = {key: np.asarray(array) for key, array in zip(names, inputs, strict=True) if key}
    feeds = {key: array for key, array in arrays.items() if int(key[1:]) in fed}
    results = [f"y{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        "test",
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for key, x in feeds.items()
        ],
        [ValueInfoProto(name=key) for key in results if key],
        [numpy_helper.from_array(array, key) for key, array in arrays.items() if key not in feeds],
    )
    opsets = [
        helper.make_opsetid("", opset),
        helper.make_opsetid("com.microsoft", 1),
        helper.make_opsetid("ai.onnx.ml", 3),
    ]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    wanted = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in feeds.items() if x.ndim]
    for flags in ([], ["--reference"], shapes):
        for (key, found), array in zip(graphmill.run(model, feeds, *flags).items(), wanted, strict=True):
            np.testing.assert_allclose(
                found, array, tolerance, tolerance, err_msg=f"{key} {flags}", strict=True
            )
