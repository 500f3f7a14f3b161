"""Tensor encodings, external data, and files that are not what they should be."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import floats, model, node

WEIGHT = floats(2, 3)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 24\n"
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


def weight_model(weight):
    return model([node("Identity", "w", "y")], [], weights=[weight])


def external_model(location, **entries):
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2, 3], data_location="EXTERNAL")
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    return weight_model(weight)


@pytest.mark.parametrize("dtype", TYPES.split())
def test_every_encoding_of_a_tensor_is_read(graphmill, dtype):
    values = np.array([[0, 1, -3], [100, -128, 2**40 + 7 if "int" in dtype else 9]]).astype(dtype)
    raw = numpy_helper.from_array(values, "raw")
    typed = helper.make_tensor("typed", raw.data_type, values.shape, values.flatten())
    nodes = [node("Constant", "", f"{tensor.name}_constant", value=tensor) for tensor in (raw, typed)]
    results = graphmill.run(model(nodes, [], "raw typed raw_constant typed_constant", [raw, typed]), {})
    assert len(results) == 4
    for found in results.values():
        np.testing.assert_array_equal(found, values, strict=True)


def test_bfloat16_is_read_as_bits(graphmill):
    weight = TensorProto(name="w", data_type=TensorProto.BFLOAT16, dims=[2], int32_data=[0x3FC0, 0xC000])
    graph = model([node("Cast", "w", "y", to=TensorProto.FLOAT)], [], weights=[weight])
    assert graphmill.run(graph, {})["y"].tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [2], "raw_data": bytes(4)}, "needs 8 bytes, but has 4"),
        ({"dims": [2**40], "float_data": [1]}, f"needs {2**40} elements, but has 1"),
        ({"dims": [2**40, 2**40]}, "more than 2^48 elements"),
        ({"dims": [-1]}, "negative size"),
    ],
)
def test_a_weight_of_the_wrong_size_is_refused(graphmill, fields, message):
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, **fields)
    assert message in graphmill.error("run", weight_model(weight)).split("weight 'w'")[1]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], [1, 6]])
def test_a_sparse_weight_is_made_dense(graphmill, indices):
    graph = model([node("Relu", "w", "y")], [])
    sparse = graph.graph.sparse_initializer.add(dims=[2, 3])
    sparse.values.CopyFrom(numpy_helper.from_array(np.float32([7, 8]), "w"))
    sparse.indices.CopyFrom(numpy_helper.from_array(np.array(indices)))
    if 6 in indices:
        assert "the sparse index 6 is out of range" in graphmill.error("run", graph)
    else:
        assert graphmill.run(graph, {})["y"].tolist() == [[0, 7, 0], [0, 0, 8]]


@pytest.mark.parametrize("entries", [{}, {"offset": 3}, {"offset": 64, "length": 24}])
def test_external_data_is_read_at_any_offset(graphmill, tmp_path, entries):
    (tmp_path / "data").write_bytes(bytes(entries.get("offset", 0)) + WEIGHT.tobytes() + b"rest")
    np.testing.assert_array_equal(graphmill.run(external_model("data", **entries), {})["y"], WEIGHT)


def test_external_data_may_be_linked_as_in_a_hugging_face_cache(graphmill, tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    graphmill.save(external_model("data"), "blobs/1")
    (tmp_path / "blobs/2").write_bytes(WEIGHT.tobytes())
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/data").symlink_to("../blobs/2")
    np.testing.assert_array_equal(graphmill.run("snapshot/model.onnx", {})["y"], WEIGHT)


@pytest.mark.parametrize("shared", [["data"], ["model.onnx"], ["model.onnx", "data"]])
def test_external_data_may_lie_among_the_blobs_that_repositories_share(graphmill, tmp_path, shared):
    repository = tmp_path / "hub/models--maker--name"
    snapshot = repository / "snapshots/1234/onnx"
    for folder in (snapshot, repository / "blobs"):
        folder.mkdir(parents=True)
    files = {"model.onnx": external_model("data").SerializeToString(), "data": WEIGHT.tobytes()}
    for number, (name, content) in enumerate(files.items(), 10):
        blob = repository / f"blobs/{number}"
        (snapshot / name).symlink_to(f"../../../blobs/{number}")
        if name in shared:
            (tmp_path / f"hub/blobs/{number}").mkdir(parents=True)
            blob.symlink_to(f"../../blobs/{number}/{number}ff")
        blob.write_bytes(content)
    np.testing.assert_array_equal(graphmill.run(snapshot / "model.onnx", {})["y"], WEIGHT)
    # Another model's blobs did not come with this one.
    (snapshot / "model.onnx").write_bytes(external_model("../../../blobs/11").SerializeToString())
    assert "outside the model's folder" in graphmill.error("run", snapshot / "model.onnx")


@pytest.mark.parametrize("location", ["../inner-data", "{folder}/inner-data", "link", "missing/../link"])
def test_external_data_must_stay_in_the_folder(graphmill, tmp_path, location):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner-data").write_bytes(WEIGHT.tobytes())
    (tmp_path / "inner/link").symlink_to("../inner-data")
    path = graphmill.save(external_model(location.format(folder=tmp_path)), "inner/model.onnx")
    assert "outside the model's folder" in graphmill.error("run", path)
    assert [entry["allowed"] for entry in graphmill.json("inspect", path)["paths"]] == [False]
    if "missing" not in location:
        np.testing.assert_array_equal(graphmill.run(path, {}, "--allow-read", "inner-data")["y"], WEIGHT)


@pytest.mark.parametrize(
    ("content", "entries", "message"),
    [
        (None, {}, "No such file"),
        (bytes(20), {}, "may be cut off"),
        (bytes(24), {"offset": 2**64 - 8}, "may be cut off"),
        (bytes(24), {"offset": -1}, "not a number of bytes"),
        (bytes(24), {"length": 20}, "needs 24 bytes, but has 20"),
        (LFS_POINTER, {}, "Git LFS pointer"),
    ],
)
def test_bad_external_data_is_named(graphmill, tmp_path, content, entries, message):
    if content is not None:
        (tmp_path / "data").write_bytes(content)
    assert (
        message in graphmill.error("run", external_model("data", **entries)).split("external data 'data'")[1]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"404: Not Found", "not an ONNX model"), (LFS_POINTER, "Git LFS pointer")],
)
def test_a_file_that_is_no_model_is_named(graphmill, tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    assert message in graphmill.error("run", "model.onnx").split("model.onnx")[1]


def test_a_model_cut_off_anywhere_is_refused(graphmill, tmp_path):
    content = weight_model(numpy_helper.from_array(WEIGHT, "w")).SerializeToString()
    for length in range(1, len(content)):
        (tmp_path / "model.onnx").write_bytes(content[:length])
        assert "cut off" in graphmill.error("run", "model.onnx")


def test_an_opset_from_the_future_is_refused(graphmill):
    graph = model([node("Relu", "w", "y")], [], weights={"w": WEIGHT}, opset=99)
    assert "opset 99 is not supported" in graphmill.error("run", graph)
