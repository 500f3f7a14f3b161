import random
import resource
import shutil
import time

import numpy as np
import pytest
from training_commands import (
    AT_REST,
    FILES,
    FROM_FILE,
    FROM_GROUPS,
    FROM_ITERATOR,
    ITERATOR_STEPS,
    MODEL,
    SAVING,
    events,
    save_rows,
    saved_files,
    trained,
)

SHUFFLED = [*FROM_FILE, "--shuffle", "3", "--epochs", "10"]


@pytest.mark.parametrize("command", [FROM_ITERATOR, SHUFFLED], ids=["iterator", "file"])
def test_a_run_that_is_stopped_and_resumed_ends_with_the_same_bits(graphmill, command):
    save_rows(graphmill)
    graphmill.text(*command, *SAVING, "--steps", "4")
    report = graphmill.json(*command, *SAVING, "--checkpoint", "out/model", "--steps", "5")
    assert (report["steps"], report["total_steps"]) == (5, 9)
    report = graphmill.json(*command, *SAVING, "--resume", "--steps", "11")
    assert (report["steps"], report["total_steps"]) == (2, 11)
    assert trained(graphmill, *command, *SAVING, "--resume") == trained(graphmill, *command)
    assert list(saved_files(graphmill)) == AT_REST

    finished = graphmill.call(*command, *SAVING, "--resume")
    assert finished.stdout.startswith("0 steps")
    assert "no step is left" in finished.stderr


@pytest.mark.parametrize("threads", ["1", "2"])
def test_groups_come_as_they_fill_up_and_resume_at_any_batch(graphmill, threads):
    flags = ["--save-checkpoint", "model", "--resume", "--threads", threads]
    batches = [
        trained(graphmill, *FROM_GROUPS, *flags, "--steps", str(steps))["batch"] for steps in range(1, 7)
    ]
    assert batches == [[0, 3], [1, 4, 7], [6, 9], [2, 5, 8], [11], [12, 15]]


def test_training_a_compiled_model_resumes_too(graphmill):
    save_rows(graphmill)
    flags = ["--step", "step", "--data", "rows.npz", "--batch", "4"]
    graphmill.text(
        "compile", MODEL, "--init", "init", "--step", "step", "--inputs", "rows.npz", "-o", "m.gmill"
    )
    graphmill.text("train", "m.gmill", *flags, *SAVING, "--steps", "2")
    resumed = trained(graphmill, "train", "m.gmill", *flags, *SAVING, "--resume")
    assert resumed == trained(graphmill, *FROM_FILE)


def test_other_data_is_read_from_its_start(graphmill):
    save_rows(graphmill)
    graphmill.text(*FROM_FILE, *SAVING)
    save_rows(graphmill, 8)
    done = graphmill.call(*FROM_FILE, "--checkpoint", "out/model")
    assert done.stdout.startswith("2 steps")
    assert "other data" in done.stderr


def test_steps_that_are_run_again_replace_the_earlier_ones_in_tensorboard(graphmill):
    graphmill.text(*FROM_ITERATOR, *SAVING, "--steps", "2", "--logdir", "logs")
    for _ in range(2):
        graphmill.text(*FROM_ITERATOR, "--checkpoint", "out/model", "--steps", "3", "--logdir", "logs")
    points = events(graphmill).Scalars("loss")
    assert [point.step for point in points] == [1, 2, 3, 4, 5]


def test_the_latest_checkpoint_is_whole_after_a_kill_at_any_moment(graphmill):
    save_rows(graphmill)
    command = [*FROM_FILE, "--shuffle", "3"]
    moments = random.Random(0)
    index = graphmill.folder / "out/model.index"
    graphmill.text(*command, *SAVING, "--steps", "1")
    for _ in range(15):
        earlier = index.stat().st_mtime_ns
        with graphmill.start(
            *command, *SAVING, "--resume", "--checkpoint-every", "1", "--steps", "999999"
        ) as process:
            while index.stat().st_mtime_ns == earlier:
                assert process.poll() is None
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
    resumed = trained(graphmill, *command, *SAVING, "--checkpoint", "out/model", "--steps", "3")
    assert resumed == trained(graphmill, *command, "--steps", str(resumed["ticks"]))
    assert list(saved_files(graphmill)) == AT_REST


@pytest.mark.parametrize("most_bytes", [0, 100, 400])
def test_a_full_disk_leaves_the_earlier_checkpoint(graphmill, most_bytes):
    graphmill.text(*FROM_ITERATOR, *SAVING, "--steps", "2")
    earlier = saved_files(graphmill)
    done = graphmill.call(
        *FROM_ITERATOR,
        *SAVING,
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
    )
    assert done.returncode == 1
    assert "checkpoint out/model" in done.stderr
    assert "File too large" in done.stderr
    assert saved_files(graphmill) == earlier


def test_progress_is_ignored_once_its_checkpoint_has_been_replaced(graphmill):
    graphmill.text(*FROM_ITERATOR, "--save-checkpoint", "other", "--steps", "2")
    graphmill.text(*FROM_ITERATOR, *SAVING, "--steps", "3")
    shutil.copy(graphmill.folder / "other.progress", graphmill.folder / "out/model.progress")
    assert graphmill.json(*FROM_ITERATOR, "--checkpoint", "out/model")["total_steps"] == ITERATOR_STEPS


def test_progress_from_a_later_release_is_refused(graphmill):
    graphmill.text(*FROM_ITERATOR, *SAVING, "--steps", "3")
    with (graphmill.folder / "out/model.progress").open("wb") as file:
        np.savez(file, version=np.int64(3))
    assert "format version 3" in graphmill.error(*FROM_ITERATOR, "--checkpoint", "out/model")
    assert graphmill.run(MODEL, {}, "--checkpoint", "out/model", "--fetch", "ticks")["ticks"] == 3


def test_a_checkpoint_of_format_version_1_still_resumes(graphmill):
    resumed = trained(graphmill, *FROM_ITERATOR, "--checkpoint", FILES / "version_1")
    for name, value in trained(graphmill, *FROM_ITERATOR).items():
        np.testing.assert_allclose(resumed[name], value, rtol=1e-4, atol=1e-6, err_msg=name)
