"""Datasets over TFRecord files, whole and damaged."""

import gzip
import struct
import zlib

import numpy as np
import pytest
from checksums import checked
from text_graphs import node, save

RECORDS = [b"first", b"", b"third"]
THIRD_OFFSET = 37


WHOLE = b"".join(checked(struct.pack("<Q", len(record))) + checked(record) for record in RECORDS)


def flipped(offset: int) -> bytes:
    return WHOLE[:offset] + bytes([WHOLE[offset] ^ 1]) + WHOLE[offset + 1 :]


def with_attributes(text: str, **values: str) -> str:
    fields = " ".join(f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in values.items())
    return f"{text[:-1]} {fields} }}"


def reader(graphmill, data: bytes, compression: str = "") -> list[str]:
    """The flags that read one batch of all records. The file lies beside the model, in another folder."""
    strings = {
        "output_types": "list { type: DT_STRING }",
        "output_shapes": "list { shape { dim { size: -1 } } }",
    }
    tensors = {
        "path": 'DT_STRING string_val: "data.tfrecord"',
        "compression": f'DT_STRING string_val: "{compression}"',
        "size": "DT_INT64 int64_val: 9",
    }
    model = save(
        graphmill,
        *(
            with_attributes(node(name, "Const"), value=f"tensor {{ dtype: {text} }}")
            for name, text in tensors.items()
        ),
        node("records", "TFRecordDataset", "path", "compression", "size"),
        with_attributes(node("batches", "BatchDataset", "records", "size"), **strings),
        node("iterator", "IteratorV2"),
        node("start", "MakeIterator", "batches", "iterator"),
        with_attributes(node("next", "IteratorGetNext", "iterator"), **strings),
    )
    folder = graphmill.folder / "export"
    folder.mkdir()
    (graphmill.folder / model).rename(folder / model)
    (folder / "data.tfrecord").write_bytes(data)
    return [f"export/{model}", "--init", "start", "--fetch", "next"]


@pytest.mark.parametrize(
    ("compression", "data"),
    [
        ("", WHOLE),
        ("GZIP", gzip.compress(WHOLE[:9]) + gzip.compress(WHOLE[9:])),
        ("ZLIB", zlib.compress(WHOLE)),
    ],
    ids=["plain", "gzip", "zlib"],
)
def test_records_are_found_beside_the_model(graphmill, compression, data):
    model, *flags = reader(graphmill, data, compression)
    for mode in ([], ["--reference"]):
        assert graphmill.run(model, {}, *flags, *mode)["next"].astype(np.bytes_).tolist() == RECORDS


DAMAGE = {
    "its length has a wrong checksum": flipped(THIRD_OFFSET),
    "its data has a wrong checksum": flipped(THIRD_OFFSET + 13),
    "cut off in its length": WHOLE[: THIRD_OFFSET + 3],
    "cut off in its data": WHOLE[:-1],
    "is cut off": WHOLE[:THIRD_OFFSET] + checked(struct.pack("<Q", 2**63 + 1)),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_damage_names_the_file_and_the_offset(graphmill, complaint):
    message = graphmill.error("run", *reader(graphmill, DAMAGE[complaint]))
    assert f"data.tfrecord: the record at offset {THIRD_OFFSET}" in message
    assert complaint in message


def test_compressed_data_that_is_cut_off_is_not_the_end(graphmill):
    message = graphmill.error("run", *reader(graphmill, gzip.compress(WHOLE)[:-4], "GZIP"))
    assert "data.tfrecord: the compressed data is damaged" in message


def test_a_compressed_record_has_a_limit(graphmill):
    flags = reader(graphmill, gzip.compress(checked(struct.pack("<Q", 2**30 + 1))), "GZIP")
    assert "more than the limit of 1 GiB" in graphmill.refusal("run", *flags)


def test_a_compressed_line_has_a_limit(graphmill):
    model, *flags = reader(graphmill, gzip.compress(b"x" * 2**20) * 5000, "GZIP")
    path = graphmill.folder / model
    path.write_text(path.read_text().replace("TFRecordDataset", "TextLineDataset"))
    assert "more than the limit of 1 GiB" in graphmill.refusal("run", model, *flags)


def test_a_git_lfs_pointer_is_not_taken_for_records(graphmill):
    message = graphmill.refusal("run", *reader(graphmill, b"version https://git-lfs.github.com/spec/v1\n"))
    assert "data.tfrecord: is a Git LFS pointer" in message


def test_the_batch_size_becomes_a_symbol(graphmill):
    assert "string[read0_batch]" in graphmill.text("opt", *reader(graphmill, WHOLE))


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("part-*", "./part-0"), ("*/part-1", "./more/part-1"), ("more/p*", "more/part-1"), ("part-0", "part-0")],
)
def test_matches_are_named_as_in_tensorflow(graphmill, pattern, name):
    (graphmill.folder / "more").mkdir()
    for path in ("part-0", "more/part-1"):
        (graphmill.folder / path).write_text(path)
    (graphmill.folder / "model").mkdir()
    (graphmill.folder / "model/list.gmir").write_text("""gmir 1
%pattern = Input() {type=string[]}
%names = MatchingFiles(%pattern)
%text = ReadFile(%names)
Output(%names) {name="names"}
Output(%text) {name="text"}
""")
    found = graphmill.run("model/list.gmir", {}, "--text", f"pattern={pattern}")
    assert found["names"].tolist() == [name.encode()]
    assert found["text"] == name.removeprefix("./").encode()
