"""Arrays that other libraries make: buffers of every kind, and booleans of any byte."""

import array
import ctypes
import mmap

import numpy as np
import pytest

import graphmill as gm


def single_op(op, dtype, **attributes):
    graph = gm.Graph()
    graph.output("y", graph.op(op, graph.input("x", dtype, None), **attributes))
    return graph


def mapped_floats():
    memory = mmap.mmap(-1, 8)
    memory[:] = np.float32([1, 2]).tobytes()
    return memoryview(memory).cast("f")


class Pair(ctypes.Structure):
    _fields_ = (("first", ctypes.c_float), ("second", ctypes.c_float))


class Either(ctypes.Union):
    _fields_ = (("number", ctypes.c_float), ("letter", ctypes.c_char))


class Nothing(ctypes.Union):
    _fields_ = ()


WRITABLE = {
    "ctypes": lambda: (ctypes.c_float * 2)(1, 2),
    "ctypes matrix": lambda: (ctypes.c_float * 2 * 1)((1, 2)),
    "ctypes scalar": lambda: ctypes.c_float(1),
    "view of ctypes": lambda: memoryview((ctypes.c_float * 2)(1, 2)),
    "array": lambda: array.array("f", [1, 2]),
    "mapping": mapped_floats,
}
READABLE = {
    **WRITABLE,
    "empty ctypes": lambda: (ctypes.c_float * 0)(),
    "other type": lambda: (ctypes.c_int16 * 2)(1, 2),
    "other byte order": lambda: (ctypes.c_float.__ctype_be__ * 2)(1, 2),
    "strided": lambda: memoryview(array.array("f", [1, 9, 2]))[::2],
    "unaligned": lambda: memoryview(b"\0" + np.float32([1, 2]).tobytes())[1:].cast("f"),
    "bytearray": lambda: bytearray([1, 2]),
}


@pytest.mark.parametrize("kind", READABLE)
def test_any_buffer_is_a_feed_a_variable_a_constant_and_a_custom_ops_result(kind):
    make = READABLE[kind]
    expected = np.asarray(make()).tolist()
    session = gm.Session()
    number = session.add(single_op("Abs", "float32"))
    assert session.run(number, {"x": make()})["y"].tolist() == expected
    assert session.run_async(number, {"x": make()}).result()["y"].tolist() == expected
    session.write("v", make())
    assert session.read("v").tolist() == expected

    described = gm.Description("", np.asarray(make()).dtype.name, None)
    graph = gm.Graph({"Make": gm.CustomOp(lambda *_: [make()], lambda *_: [described])})
    graph.output("made", graph.op("Make", graph.input("x", "float32", [])))
    graph.output("constant", graph.constant(make()))
    assert [result.tolist() for result in graph.compile().run({"x": 0}).values()] == [expected, expected]


@pytest.mark.parametrize("kind", WRITABLE)
def test_any_writable_buffer_takes_a_result(kind):
    buffer = WRITABLE[kind]()
    feed = np.array(buffer)
    assert single_op("Neg", "float32").compile().run({"x": feed}, out={"y": buffer})["y"] is buffer
    assert np.asarray(buffer).tolist() == (-feed).tolist()


@pytest.mark.filterwarnings("ignore:A builtin ctypes object")
@pytest.mark.parametrize(
    "element", [Pair, Either, Nothing, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_longdouble]
)
def test_a_buffer_of_something_else_is_refused(element):
    model = single_op("Neg", "float32").compile()
    with pytest.raises(gm.Error):
        model.run({"x": (element * 2)()})
    with pytest.raises(gm.Error):
        model.run({"x": [1, 2]}, out={"y": (element * 2)()})


def odd_booleans(count=11):
    """Only the last has another byte than 0 or 1."""
    return np.uint8([0, 1] * (count // 2) + [255]).view(bool)


TRUTHS = [0, 1] * 5 + [1]


@pytest.mark.parametrize("count", [1, 11, 15, 16, 1001])
@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_a_fed_boolean_of_any_byte_is_one_and_stays_as_it_is(count, dtype):
    feed = odd_booleans(count + 1)[-count:]
    result = single_op("Cast", dtype, to="float32").compile().run({"x": feed})["y"]
    assert result.tolist() == np.minimum(feed.view(np.uint8), 1).tolist()
    assert feed.view(np.uint8)[-1] == 255


def test_a_boolean_of_any_byte_is_one_in_constants_variables_and_custom_ops():
    graph = gm.Graph({"Mask": gm.CustomOp(lambda *_: [odd_booleans()])})
    graph.variable("v", odd_booleans())
    made = graph.op("Mask", graph.input("x", "bool", [11]))
    for name, value in {
        "made": made,
        "constant": graph.constant(odd_booleans()),
        "v": graph.read("v"),
    }.items():
        graph.output(name, graph.op("Cast", value, to="int32"))
    assert [result.tolist() for result in graph.compile().run({"x": TRUTHS}).values()] == [TRUTHS] * 3
    session = gm.Session()
    session.write("w", odd_booleans())
    assert session.read("w").view(np.uint8).tolist() == TRUTHS


def test_decoded_bytes_become_booleans():
    result = single_op("DecodeBytes", np.str_, to="bool").compile().run({"x": b"\0\1\xff"})["y"]
    assert result.view(np.uint8).tolist() == [0, 1, 1]


def test_a_result_goes_into_a_boolean_buffer_whatever_that_holds():
    buffer = odd_booleans()
    single_op("Not", "bool").compile().run({"x": TRUTHS}, out={"y": buffer})
    assert buffer.view(np.uint8).tolist() == [1 - truth for truth in TRUTHS]
