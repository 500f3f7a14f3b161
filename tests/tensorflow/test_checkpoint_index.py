"""Checkpoint indexes that are built by hand, with right checksums around odd contents."""

import shutil
import struct
from pathlib import Path

import pytest
from checksums import checked

FILES = Path(__file__).parent / "files"
INDEX = (FILES / "dense.index").read_bytes()
PLAIN, SNAPPY = b"\0", b"\1"
FOOTER_BYTES, TRAILER_BYTES = 48, 5
FLAGS = ["run", "dense.meta", "--fetch", "bias"]


def varints(*numbers: int) -> bytes:
    result = bytearray()
    for number in numbers:
        while number >= 0x80:
            result.append(number & 0x7F | 0x80)
            number >>= 7
        result.append(number)
    return bytes(result)


def block(*entries: tuple[int, bytes, bytes]) -> bytes:
    """An entry is the length of the part shared with the key before, the key's rest, and the value."""
    parts = [varints(shared, len(key), len(value)) + key + value for shared, key, value in entries]
    return b"".join(parts) + struct.pack("<II", 0, 1)


def table(data: bytes, compression: bytes = PLAIN, stated_size: int | None = None) -> bytes:
    first = checked(data + compression)
    places = block((0, b"z", varints(0, stated_size or len(data))))
    footer = varints(0, 0, len(first), len(places)).ljust(FOOTER_BYTES - 8, b"\0") + INDEX[-8:]
    return first + checked(places + PLAIN) + footer


@pytest.fixture
def index(graphmill) -> Path:
    for path in FILES.glob("dense.*"):
        shutil.copy(path, graphmill.folder)
    return graphmill.folder / "dense.index"


def test_a_compressed_block_is_read(graphmill, index):
    # The footer starts with the offset of the block after the data.
    end = INDEX[-FOOTER_BYTES] - TRAILER_BYTES
    data = INDEX[:end]
    one_literal = varints(len(data)) + bytes([60 << 2, len(data) - 1]) + data
    index.write_bytes(table(one_literal, SNAPPY))
    assert graphmill.run("dense.meta", {}, "--fetch", "bias")["bias"].tolist() == [10, 20, 30]


GROWING_KEYS = block(*((length, b"a", b"") for length in range(30_000)))
BAD = {
    "huge block": (table(block(), stated_size=2**40), "a size points beyond the data"),
    "size that wraps": (table(block(), stated_size=2**64 - 3), "a size points beyond the data"),
    "huge when unpacked": (table(varints(2**32 - 1), SNAPPY), "more than the limit of 256 MiB"),
    "huge keys": (table(GROWING_KEYS), "more than the limit of 256 MiB"),
    "bad compression": (table(varints(100) + b"\xff", SNAPPY), "a block is malformed"),
    "unknown compression": (table(block(), b"\7"), "compression is unknown"),
    "shares too much": (table(block((5, b"a", b""))), "a block is malformed"),
    "out of order": (table(block((0, b"b", b""), (0, b"a", b""))), "out of order"),
    "flipped bit": (INDEX[:20] + bytes([INDEX[20] ^ 1]) + INDEX[21:], "a checksum is wrong"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_index_is_refused(graphmill, index, kind):
    contents, complaint = BAD[kind]
    index.write_bytes(contents)
    message = graphmill.refusal(*FLAGS)
    assert "dense.index: " in message
    assert complaint in message
