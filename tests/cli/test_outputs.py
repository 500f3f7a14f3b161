"""What writing an output does to the files that are there, and to memory."""

import io
import os
import shutil
import signal
import stat
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from sample_models import dense, identity

from conftest import BINARY

ROOT = Path(__file__).resolve().parents[2]
X = np.ones((2, 3), np.float32)
RUN = ["run", "model.onnx", "-i", "x.npy"]


@pytest.fixture(autouse=True)
def files(graphmill):
    folder = graphmill.folder
    shutil.copytree(ROOT / "tests" / "tensorflow" / "files", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples" / "digits.onnx", folder)
    graphmill.save(dense())
    onnx.save(
        dense(), folder / "split.onnx", save_as_external_data=True, location="split.data", size_threshold=0
    )
    np.save(folder / "x.npy", X)
    np.savez(folder / "x.npz", x=X)
    Image.linear_gradient("L").save(folder / "photo.png")
    (folder / "labels.txt").write_text("a\nb\nc\nd\n")


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "run model.onnx -i x.npy -o ./model.onnx",
        "compile model.onnx -o model.onnx",
        "opt model.onnx -o model.onnx",
        "explain model.onnx -o model.onnx",
        "bench model.onnx --trace model.onnx",
        "run model.onnx --inputs x.npz -o x.npz",
        "compile model.onnx -i x.npy -o x.npy",
        "compile model.onnx --pin x=x.npy -o x.npy",
        "run digits.onnx -i photo.png -o photo.png",
        "run model.onnx -i x.npy --labels labels.txt -o labels.txt",
        "compile split.onnx -o split.data",
        "run split.onnx -i x.npy --fetch x -o split.data",
        "compile saved_2 -o saved_2/saved_model.pb",
        "compile saved_2 -o saved_2/variables/variables.index",
        "compile saved_2 --signature encode -o saved_2/assets/words.txt",
        "compile saved_2 --signature encode -o saved_2/variables/variables.data-00000-of-00001",
        "run sharded.meta --fetch bias -o sharded.data-00000-of-00002",
        "run sharded.meta --fetch bias -o sharded.data-00001-of-00002",
        "compile dense.meta --checkpoint sharded --fetch bias -o dense.index",
    ],
)
def test_no_output_replaces_what_the_command_reads(graphmill, words):
    before = contents(graphmill.folder)
    assert "is an input, which the output would replace" in graphmill.error(*words.split())
    assert contents(graphmill.folder) == before


def test_an_input_is_known_under_another_name(graphmill):
    (graphmill.folder / "link.npz").symlink_to("x.npz")
    assert "x.npz: is an input" in graphmill.error("run", "model.onnx", "--inputs", "x.npz", "-o", "link.npz")


@pytest.mark.parametrize("name", ["model.index", "model.data-00000-of-00001", "model.progress", "checkpoint"])
def test_no_output_replaces_the_checkpoint_that_is_saved(graphmill, name):
    words = ["train", "dense.meta", "--step", "double", "--steps", "1", "--save-checkpoint", "out/model"]
    assert "belongs to the checkpoint" in graphmill.error(*words, "-o", f"./out/{name}")
    reading = ["run", "dense.pb", "--checkpoint", "model", "--fetch", "bias"]
    assert "belongs to the checkpoint" in graphmill.error(*reading, "-o", name)


def test_a_model_is_rewritten_in_place_only_where_nothing_is_lost(graphmill):
    graphmill.text("compile", "model.onnx", "--portable", "-o", "model.gmill")
    graphmill.text("compile", "model.gmill", "-o", "model.gmill")
    assert "with a target part" in graphmill.text("inspect", "model.gmill")
    graphmill.text("opt", "model.onnx", "-o", "model.gmir")
    graphmill.text("compile", "dense.meta", "--step", "double", "--fetch", "bias", "-o", "step.gmill")
    for words in (
        "compile model.gmill --fetch hidden",
        "compile step.gmill",
        "opt model.gmir --elide-weights",
    ):
        assert "is an input" in graphmill.error(*words.split(), "-o", words.split()[1])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
@pytest.mark.parametrize("words", ["run -i x.npy -o", "compile -o", "opt -o", "explain -o", "bench --trace"])
def test_a_rewritten_file_keeps_its_mode(graphmill, words, mode):
    verb, *flags = words.split()
    output = graphmill.folder / "output"
    output.touch()
    output.chmod(mode)
    graphmill.text(verb, "model.onnx", *flags, output)
    assert output.stat().st_size > 0
    assert stat.S_IMODE(output.stat().st_mode) == mode


def test_a_rewritten_file_keeps_its_access_list(graphmill):
    output = graphmill.folder / "output"
    output.touch()
    # The owner and user 1234 may read, but not the group, although the mode shows the mask in its place.
    entries = [(0x01, 6, -1), (0x02, 4, 1234), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(output, "system.posix_acl_access", access_list)
    except OSError:
        pytest.skip("this file system has no access lists")
    graphmill.text(*RUN, "-o", output)
    assert os.getxattr(output, "system.posix_acl_access") == access_list


def test_a_new_file_follows_the_umask(graphmill):
    assert graphmill.call(*RUN, "-o", "new.npz", umask=0o027).returncode == 0
    assert stat.S_IMODE((graphmill.folder / "new.npz").stat().st_mode) == 0o640


def test_results_can_go_through_a_pipe(graphmill):
    reader, writer = os.pipe()
    assert graphmill.call(*RUN, "-o", f"/dev/fd/{writer}", pass_fds=[writer]).returncode == 0
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe, np.load(io.BytesIO(pipe.read())) as results:
        assert results["y"].shape == (2, 4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_compile_leaves_nothing(graphmill, number):
    out = graphmill.folder / "out"
    out.mkdir()
    # The draft is open while the passes run, and a long chain keeps them busy.
    chain = "".join(f"%v{index + 1} = Sin(%v{index})\n" for index in range(50_000))
    text = f'gmir 1\n%v0 = Input() {{type=float32[4]}}\n{chain}Output(%v50000) {{name="y"}}\n'
    (graphmill.folder / "chain.gmir").write_text(text)
    with graphmill.start("compile", "chain.gmir", "-o", "out/chain.gmill") as process:
        descriptors = Path(f"/proc/{process.pid}/fd")
        while not any(os.path.realpath(link).startswith(f"{out}/") for link in descriptors.iterdir()):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(number)
    assert process.returncode == -number
    assert list(out.iterdir()) == []


def test_an_abandoned_draft_goes_with_the_next_write(graphmill):
    abandoned, other = graphmill.folder / ".graphmill-0123abcd", graphmill.folder / ".graphmill-settings"
    abandoned.touch()
    other.touch()
    graphmill.text(*RUN, "-o", "results.npz")
    assert (abandoned.exists(), other.exists()) == (False, True)


def peak_bytes(graphmill, *words) -> int:
    # A child of this process would start from this process's own peak.
    shell = ["sh", "-c", '"$@" >/dev/null && exec python3 -c "$0"']
    report = "from resource import *; print(getrusage(RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(subprocess.check_output([*shell, report, BINARY, *words], cwd=graphmill.folder))


LARGE = np.zeros((1 << 12, 1 << 12), np.float32)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_reading_an_archive_takes_the_memory_of_its_arrays(graphmill, save, order):
    save(graphmill.folder / "large.npz", x=np.asarray(LARGE, order=order))
    assert (
        peak_bytes(graphmill, "inspect", graphmill.save(identity()), "--inputs", "large.npz")
        < 1.5 * LARGE.nbytes
    )


def test_saving_results_takes_no_copy_of_them(graphmill):
    np.save(graphmill.folder / "large.npy", LARGE)
    words = ["run", graphmill.save(identity()), "-i", "large.npy"]
    assert peak_bytes(graphmill, *words, "-o", "large.npz") < 2.5 * LARGE.nbytes
    with np.load(graphmill.folder / "large.npz") as results:
        assert np.array_equal(results["y"], LARGE)
