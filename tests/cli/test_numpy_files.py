"""Feeds and results as NumPy files."""

import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from sample_models import identity, make_model

VALUES = np.arange(24).reshape(2, 3, 4)


def npy_bytes(array, version=None) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(header: str) -> bytes:
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode()


def read_back(graphmill, contents: bytes, dtype=np.float32) -> np.ndarray:
    (graphmill.folder / "x.npy").write_bytes(contents)
    return graphmill.run(identity(dtype), {}, "-i", "x=x.npy")["y"]


@pytest.mark.parametrize("code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize(("byte_order", "axis_order"), [("<", "C"), (">", "F")])
def test_every_type_survives_in_either_order(graphmill, code, byte_order, axis_order):
    stored = VALUES.astype(byte_order + code, order=axis_order)
    assert_array_equal(read_back(graphmill, npy_bytes(stored), code), VALUES.astype(code), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3)])
def test_every_version_holds_scalars_and_empty_arrays(graphmill, version, shape):
    array = np.full(shape, 2.5, np.float32)
    assert_array_equal(read_back(graphmill, npy_bytes(array, version)), array, strict=True)


def test_headers_from_other_writers_are_read(graphmill):
    header = with_header('{"shape":(1L,2L),"fortran_order":False,"descr":"u1"}')
    assert read_back(graphmill, header + b"\x07\x09", np.uint8).tolist() == [[7, 9]]


def test_any_nonzero_byte_is_true(graphmill):
    stored = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert read_back(graphmill, npy_bytes(stored), bool).view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives_feed_by_name(graphmill, save):
    array = np.random.default_rng(0).random((300, 300), np.float32)
    save(graphmill.folder / "in.npz", **{"größe/x:0": array})
    assert_array_equal(graphmill.run(identity(source="größe/x:0"), {}, "--inputs", "in.npz")["y"], array)


@pytest.mark.parametrize("name", ["/a/b:0", "a=b,c", "[a,b]", "y.npy", "folder/", "../y", "größe", " y "])
def test_results_keep_their_names(graphmill, name):
    assert list(graphmill.run(identity(result=name), {"x": np.float32(1)}, "--fetch", name)) == [name]


def test_bfloat16_is_saved_as_float32(graphmill):
    model = make_model([helper.make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16)], {"x": [2]}, ["y"])
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.BFLOAT16
    result = graphmill.run(model, {"x": np.float32([1.5, 1.001])})["y"]
    assert_array_equal(result, np.float32([1.5, 1]), strict=True)


BAD_ARRAYS = {
    "is empty": b"",
    "not a .npy file": b"1.0, 2.0\n",
    "bytes of header": npy_bytes(VALUES)[:20],
    "expected 192 bytes of elements for int64[2, 3, 4], found 191": npy_bytes(VALUES)[:-1],
    "expected 4000000000000 bytes": with_header(
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000, 1000000)}"
    ),
    "header is damaged": with_header("{'descr': '<f4', 'shape': (-1,)}"),
    "version 9": b"\x93NUMPY\x09\x00",
    "Python objects": npy_bytes(np.array([None])),
    "records": npy_bytes(np.zeros(1, [("a", "f4")])),
    "complex numbers": npy_bytes(np.array([1j])),
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_bad_arrays_are_refused(graphmill, message):
    (graphmill.folder / "x.npy").write_bytes(BAD_ARRAYS[message])
    error = graphmill.error("run", identity(), "-i", "x=x.npy")
    assert "x.npy: " in error
    assert message in error


def test_a_bad_member_of_an_archive_is_named(graphmill):
    with zipfile.ZipFile(graphmill.folder / "in.npz", "w") as archive:
        archive.writestr("x.npy", npy_bytes(VALUES)[:-1])
    assert "in.npz: array 'x': " in graphmill.error("run", identity(), "--inputs", "in.npz")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-30], "cut off"),
        (lambda data: data[:250] + b"\xff" + data[251:], "CRC"),
        (lambda data: npy_bytes(VALUES), "not a .npz file"),
    ],
)
def test_bad_archives_are_refused(graphmill, spoil, message):
    path = graphmill.folder / "in.npz"
    np.savez(path, x=VALUES)
    path.write_bytes(spoil(path.read_bytes()))
    assert message in graphmill.error("run", identity(), "--inputs", "in.npz")
