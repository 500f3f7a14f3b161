"""What a progress file holds of a position in the data, and what happens when that data has changed."""

import gzip
import shutil
import struct
import zipfile

import numpy as np
import pytest
from training_commands import FILES, FROM_FILE, trained

BUFFERED = ["train", FILES / "unseeded.pb", "--init", "init", "--step", "train"]
MOVING = ["train", FILES / "moving.pb", "--init", "begin", "--step", "train"]
# What release 0.1 gives after 600 steps without a stop.
MOVING_DIGEST = 991677684
TRAIN = ["train", "model.gmir", "--init", "init", "--step", "step"]
RESUME = ["--save-checkpoint", "out/model", "--resume"]


def progress_of(graphmill) -> bytes:
    with zipfile.ZipFile(graphmill.folder / "out/model.progress") as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("threads", ["1", "2"])
def test_progress_holds_no_rows_and_still_resumes_exactly(graphmill, threads):
    command = [*BUFFERED, "--seed", "4", "--threads", threads]
    for steps in ["1", "2", "30", "31", "200"]:
        resumed = trained(graphmill, *command, *RESUME, "--steps", steps)
        assert b"private" not in progress_of(graphmill)
    assert resumed == trained(graphmill, *command, "--steps", "200")


@pytest.mark.parametrize("name", ["version_1_filling", "version_1_cached"])
@pytest.mark.parametrize("steps", ["0", "1"])
def test_buffers_of_version_1_resume_and_their_rows_are_not_saved_again(graphmill, name, steps):
    assert b"private" in (FILES / f"{name}.progress").read_bytes()
    graphmill.text(
        *BUFFERED, "--checkpoint", FILES / name, "--steps", steps, "--save-checkpoint", "out/model"
    )
    assert b"private" not in progress_of(graphmill)
    # What release 0.1 gives without a stop.
    assert trained(graphmill, *BUFFERED, *RESUME, "--steps", "100") == {"digest": 522677979}


def test_buffers_that_were_computed_from_a_changing_variable_resume_exactly(graphmill):
    for steps in ["1", "20", "21", "300", "600"]:
        resumed = trained(graphmill, *MOVING, *RESUME, "--seed", "0", "--steps", steps)
        assert b"private" not in progress_of(graphmill)
        assert len(progress_of(graphmill)) < 40 * 8000
    assert resumed["digest"] == MOVING_DIGEST


def test_such_buffers_of_version_1_stay_in_the_progress_until_they_are_used(graphmill):
    start = ["--checkpoint", FILES / "version_1_moving", "--steps", "0", "--save-checkpoint", "out/model"]
    for flags in [start, [*RESUME, "--steps", "21"], [*RESUME, "--steps", "23"], [*RESUME, "--steps", "100"]]:
        done = graphmill.call(*MOVING, *flags)
        assert done.returncode == 0
        assert ("still holds rows" in done.stderr) == (b"private" in progress_of(graphmill))
    assert done.stderr == ""
    assert trained(graphmill, *MOVING, *RESUME, "--steps", "600")["digest"] == MOVING_DIGEST


TORN = "a row that is longer than before\n" * 30
SAME_LENGTHS = (FILES / "lines.txt").read_text().replace("row", "ROW")


@pytest.mark.parametrize(
    ("name", "text"), [("filling", TORN), ("filling", SAME_LENGTHS), ("cached", SAME_LENGTHS)]
)
def test_a_position_of_version_1_in_other_data_is_refused(graphmill, name, text):
    shutil.copy(FILES / "unseeded.pb", graphmill.folder)
    (graphmill.folder / "lines.txt").write_text(text)
    command = ["train", "unseeded.pb", *BUFFERED[2:], "--steps", "1", *RESUME[:2]]
    assert "the data has changed" in graphmill.error(*command, "--checkpoint", FILES / f"version_1_{name}")
    assert not (graphmill.folder / "out/model.index").exists()


def test_a_position_of_version_1_that_cannot_be_converted_outlasts_a_run_that_does_not_read(graphmill):
    shutil.copy(FILES / "unseeded.pb", graphmill.folder)
    (graphmill.folder / "lines.txt").write_text(TORN)
    command = ["train", "unseeded.pb", *BUFFERED[2:]]
    done = graphmill.call(*command, "--checkpoint", FILES / "version_1_filling", "--steps", "0", *RESUME[:2])
    assert "still holds rows" in done.stderr
    shutil.copy(FILES / "lines.txt", graphmill.folder)
    assert trained(graphmill, *command, *RESUME, "--steps", "100") == {"digest": 522677979}


def checked(data: bytes) -> bytes:
    """With the masked CRC-32C of a TFRecord."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def as_lines(rows: list[bytes]) -> bytes:
    return b"".join(row + b"\n" for row in rows)


def as_tfrecords(rows: list[bytes]) -> bytes:
    return b"".join(checked(struct.pack("<Q", len(row))) + checked(row) for row in rows)


CONSTANTS = """%path = Constant() {value=string[]{"rows.data"}}
%pattern = Constant() {value=string[]{"*.data"}}
%plain = Constant() {value=string[]{""}}
%gzip = Constant() {value=string[]{"GZIP"}}
%0 = Constant() {value=int64[]{0}}
%1 = Constant() {value=int64[]{1}}
%6 = Constant() {value=int64[]{6}}
%no = Constant() {value=bool[]{false}}
"""
FUNCTIONS = f"""graph @lines {{
%name = Input() {{type=string[]}}
{CONSTANTS}
%lines = TextLineDataset(%name, %plain)
Output(%lines)
}}
graph @fixed_lines {{
%unused = Input() {{type=int64[]}}
{CONSTANTS}
%lines = TextLineDataset(%path, %plain)
Output(%lines)
}}
graph @whole_file {{
%unused = Input() {{type=int64[]}}
{CONSTANTS}
%text = ReadFile(%path)
%once = ListDataset(%text) {{types=1, types0=string[]}}
%again = RepeatDataset(%once, %6)
Output(%again)
}}
"""
LISTED = """%names = MatchingFiles(%pattern)
%files = SliceDataset(%names)
%rows = InterleaveDataset(%files, %1, %1) {graphs=[@lines]}"""
IN_FUNCTION = "%once = RangeDataset(%0, %1, %1)\n%rows = InterleaveDataset(%once, %1, %1) {{graphs=[@{}]}}"
KINDS = {
    "text": ("%rows = TextLineDataset(%path, %plain)", as_lines),
    "compressed": (
        "%rows = TextLineDataset(%path, %gzip)",
        lambda rows: gzip.compress(as_lines(rows), 0, mtime=0),
    ),
    "tfrecord": ("%rows = TFRecordDataset(%path, %plain)", as_tfrecords),
    "fixed length": ("%rows = FixedLengthDataset(%path, %plain, %0, %6, %0)", b"".join),
    "listed": (LISTED, as_lines),
    "named in a function": (IN_FUNCTION.format("fixed_lines"), as_lines),
    "read in a function": (IN_FUNCTION.format("whole_file"), as_lines),
    "read by init": (
        "%text = ReadFile(%path)\n%once = ListDataset(%text) {types=1, types0=string[]}\n"
        "%rows = RepeatDataset(%once, %6)",
        as_lines,
    ),
    "cached": (
        IN_FUNCTION.format("fixed_lines").replace("%rows", "%lines")
        + "\n%cached = CacheDataset(%lines)\n%all = RepeatDataset(%cached, %6)"
        + "\n%far = Constant() {value=int64[]{25}}\n%rows = SkipDataset(%all, %far)",
        as_lines,
    ),
}
ROWS = [b"row %02d" % number for number in range(20)]


def stop_after_two_rows(graphmill, dataset: str, contents: bytes) -> None:
    (graphmill.folder / "rows.data").write_bytes(contents)
    (graphmill.folder / "model.gmir").write_text(f"""gmir 1
{FUNCTIONS}{CONSTANTS}{dataset}
%iterator = Iterator() {{name="rows"}}
%init = MakeIterator(%rows, %iterator)
%row, %ended = GetNext(%iterator) {{types=1, types0=string[]}}
%gate = EndOfSequence(%ended)
%step = AssignVariable(%row) {{name="row", type=string[]}}
""")
    graphmill.text(*TRAIN, *RESUME, "--steps", "2", "--threads", "1")


@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_file_is_refused_but_a_copy_elsewhere_is_not(graphmill, kind):
    dataset, encode = KINDS[kind]
    stop_after_two_rows(graphmill, dataset, encode(ROWS))
    earlier = progress_of(graphmill)
    same_size = [b"row", b"00 row 01", *ROWS[2:]]
    for other in [same_size, [*ROWS[:-1], b"row xx"], ROWS[:1], ROWS * 2]:
        (graphmill.folder / "rows.data").write_bytes(encode(other))
        assert "the data has changed" in graphmill.error(*TRAIN, *RESUME, "--steps", "3")
        assert progress_of(graphmill) == earlier

    (graphmill.folder / "rows.data").unlink()
    (moved := graphmill.folder / "moved").mkdir()
    (moved / "rows.data").write_bytes(encode(ROWS))
    shutil.copy(graphmill.folder / "model.gmir", moved)
    command = ["train", "moved/model.gmir", *TRAIN[2:], "--steps", "3"]
    assert trained(graphmill, *command, *RESUME) == trained(graphmill, *command)


def test_a_change_far_behind_the_position_in_a_large_file_is_refused(graphmill):
    rows = [b"x" * 10_000_000, b"y" * 10_000_000, b"z"]
    skipping = "%lines = TextLineDataset(%path, %plain)\n%rows = SkipDataset(%lines, %1)"
    stop_after_two_rows(graphmill, skipping, as_lines([*rows, b"last"]))
    rows[0] = rows[0][:-1] + b"y"
    (graphmill.folder / "rows.data").write_bytes(as_lines([*rows, b"last"]))
    assert "the data has changed" in graphmill.error(*TRAIN, *RESUME, "--steps", "3")


def test_another_listing_is_refused_and_the_data_can_start_over(graphmill):
    stop_after_two_rows(graphmill, LISTED, as_lines(ROWS))
    (graphmill.folder / "more.data").write_text("first\n")
    assert "another list of files" in graphmill.error(*TRAIN, *RESUME, "--steps", "3")
    (graphmill.folder / "out/model.progress").unlink()
    assert trained(graphmill, *TRAIN, *RESUME, "--steps", "1") == {"row": b"first"}


def test_the_same_bytes_in_arrays_of_another_type_are_other_data(graphmill):
    x, y = np.ones((10, 3), np.float32), np.zeros((10, 1), np.float32)
    np.savez(graphmill.folder / "rows.npz", x=x, y=y)
    graphmill.text(*FROM_FILE, "--save-checkpoint", "out/model")
    np.savez(graphmill.folder / "rows.npz", x=x, y=y.view(np.int32))
    done = graphmill.call(*FROM_FILE, "--checkpoint", "out/model")
    assert done.stdout.startswith("3 steps")
    assert "other data" in done.stderr
