"""Compiled models that are cut off, damaged or newer."""

import random
import struct

import numpy as np
import pytest
from compiled_files import HEADER_BYTES, PORTABLE, TARGETED, VERSION, VERSION_1, part, sealed, two_layers


@pytest.fixture
def data(graphmill) -> bytearray:
    graphmill.text("compile", two_layers(), "-o", "model.gmill")
    return bytearray((graphmill.folder / "model.gmill").read_bytes())


def refusal(graphmill, data: bytes, *flags) -> str:
    (graphmill.folder / "bad.gmill").write_bytes(data)
    return graphmill.error("explain", "bad.gmill", *flags).removeprefix("graphmill: error: bad.gmill: ")


@pytest.mark.parametrize("length", [0, 3, 8, HEADER_BYTES - 1, HEADER_BYTES, 100_000, -1])
def test_a_cut_off_file_is_called_so(graphmill, data, length):
    assert refusal(graphmill, data[:length]).startswith("is cut off")


def test_a_change_to_the_header_or_the_metadata_is_called_damage(graphmill, data):
    places = [0, *range(VERSION + 8, HEADER_BYTES, 8)]
    for field in (PORTABLE, TARGETED):
        places += [part(data, field)[0], part(data, field)[-1]]
    for place in places:
        changed = data.copy()
        changed[place] ^= 0x10
        assert refusal(graphmill, changed).startswith("is damaged"), place
    assert refusal(graphmill, data + b"\0").startswith("is damaged")


def test_a_newer_version_is_called_so(graphmill, data):
    struct.pack_into("<Q", data, VERSION, 2)
    assert refusal(graphmill, data).startswith("is from a newer release, or is damaged")
    assert refusal(graphmill, sealed(data)).startswith("is from a newer release: it has format version 2")


@pytest.mark.parametrize(("old", "new"), [(b"MatMul\0", b"MatMix\0"), (b"value\0", b"valve\0")])
def test_an_unknown_op_or_attribute_is_called_newer(graphmill, data, old, new):
    message = refusal(graphmill, sealed(data.replace(old, new)), "--reference")
    assert f"'{new[:-1].decode()}'; the file is from a newer one" in message


@pytest.mark.parametrize("fraction", [0.1, 0.9])
def test_damaged_weights_never_run(graphmill, data, fraction):
    graphmill.text("inspect", "model.gmill", "--check-weights")
    page = int(len(data) * fraction) // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    for flags in ([], ["--reference"], ["--map-weights", "--check-weights"]):
        assert refusal(graphmill, data, *flags).startswith("is damaged: the weight at offset")
    assert "is damaged" in graphmill.error("inspect", "bad.gmill", "--check-weights")
    assert "no checksums" in graphmill.error("inspect", "model.onnx", "--check-weights")


@pytest.mark.parametrize("flags", [[], ["--map-weights"]])
def test_damage_gets_no_fresh_checksums(graphmill, data, flags):
    data[len(data) // 10] ^= 1
    (graphmill.folder / "bad.gmill").write_bytes(data)
    assert "is damaged" in graphmill.error("compile", "bad.gmill", *flags, "-o", "fresh.gmill")
    assert not (graphmill.folder / "fresh.gmill").exists()


@pytest.mark.parametrize("field", [PORTABLE, TARGETED])
def test_metadata_that_is_changed_along_with_its_checksum_never_crashes(graphmill, field):
    graphmill.text("compile", VERSION_1, "-o", "model.gmill")
    original = (graphmill.folder / "model.gmill").read_bytes()
    feeds = graphmill.feed({"image": np.ones((1, 5, 5, 4), np.float32), "words": np.array(["one"])})
    # `explain` plans all that `run` would, and cannot be caught in a loop that has lost its end.
    flags = [*feeds, *(["--disable", "cse"] if field == PORTABLE else [])]
    choices = random.Random(field)
    statuses = set()
    for _ in range(100):
        data = bytearray(original)
        place = choices.choice(part(data, field))
        data[place] = choices.choice([0, 1, 0xFF, data[place] ^ 1, data[place] ^ 4, choices.randrange(256)])
        (graphmill.folder / "bad.gmill").write_bytes(sealed(data))
        done = graphmill.call("explain", "bad.gmill", *flags)
        assert "internal error" not in done.stderr, place
        statuses.add(done.returncode)
    assert statuses == {0, 1}
