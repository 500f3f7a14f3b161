"""Training that ends before its time saves the whole steps so far."""

import fcntl
import json
import os
import pty
import resource
import signal
import termios

import numpy as np
import pytest
from training_commands import (
    FILES,
    SAVING,
    START,
    SUM,
    save_terms,
    saved_files,
    saved_value,
    trained,
    training,
    wait_for_log,
)

SUMMING = """gmir 1
graph @parse {
  %text = Input() {type=string[]}
  %number = StringToNumber(%text) {to=float32}
  Output(%number)
}
graph @dataset {
  %texts = Constant() {value=string[11]{"1", "2", "3", "4", "5", "6", "7", "8", "nine", "10", "11"}}
  %slices = SliceDataset(%texts) {types=1, types0=string[]}
  %numbers = MapDataset(%slices) {graphs=[@parse], types=1, types0=float32[]}
  %two = Constant() {value=int64[]{2}}
  %no = Constant() {value=bool[]{false}}
  %batches = BatchDataset(%numbers, %two, %no) {types=1, types0=float32[?]}
  Output(%batches)
}
%zero = Constant() {value=float32[]{0}}
%init = AssignVariable(%zero) {name="total", type=float32[]}
%iterator = Iterator() {name="numbers", graphs=[@dataset]}
%batch, %ended = GetNext(%iterator) {types=1, types0=float32[?]}
%gate = EndOfSequence(%ended)
%sum = Reduce(%batch) {keep_dims=false}
%total = ReadVariable() {name="total", type=float32[]}
%more = Add(%total, %sum)
%step = AssignVariable(%more) {name="total", type=float32[]} after(%gate)
"""


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGXCPU]
)
def test_a_signal_finishes_the_step_and_saves(graphmill, number):
    with training(graphmill, *SAVING, "--json", preexec_fn=heed_hang_ups) as process:
        process.send_signal(number)
        report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["stopped_by"]) == (0, "signal")
    assert saved_value(graphmill, "ticks") == report["steps"]


def heed_hang_ups() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def test_training_saves_when_its_terminal_is_closed(graphmill):
    def take_terminal() -> None:
        heed_hang_ups()
        os.setsid()
        fcntl.ioctl(1, termios.TIOCSCTTY, 0)

    ours, theirs = pty.openpty()
    with training(graphmill, *SAVING, stdout=theirs, stderr=theirs, preexec_fn=take_terminal) as process:
        os.close(theirs)
        os.close(ours)
        # A shell passes the hang-up on, so it comes twice.
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert saved_value(graphmill, "ticks") > 0


def test_training_goes_on_under_nohup(graphmill):
    with training(graphmill, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as process:
        process.send_signal(signal.SIGHUP)
        wait_for_log(graphmill, process, wait_for_log(graphmill, process, 0) + 100_000)
        assert process.poll() is None


def test_a_full_log_ends_training_as_a_signal_does_but_is_an_error(graphmill):
    done = graphmill.call(
        *(*START, "--step", "tick", "--logdir", "logs", *SAVING, "-o", "weights.npz"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    ticks = saved_value(graphmill, "ticks")
    assert done.returncode == 1
    assert "logs/events" in done.stderr
    assert f"after {ticks} steps, which are saved" in done.stderr
    with np.load(graphmill.folder / "weights.npz") as weights:
        assert weights["ticks"] == ticks


@pytest.mark.parametrize("mode", [[], ["--reference"]])
def test_a_step_that_fails_before_its_updates_leaves_the_others_saved_and_is_run_again(graphmill, mode):
    save_terms(graphmill, [1, 2, 4, 8], rows=[0, 0, 5, 0])
    for flags in ([], ["--resume"]):
        message = graphmill.error(*SUM, *SAVING, *mode, *flags)
        assert "Gather" in message
        assert ("out/model holds 2 steps" in message) == (not flags)
        assert saved_value(graphmill, "total", FILES / "sum.gmir") == 3


def test_a_failure_in_the_first_step_replaces_nothing(graphmill):
    save_terms(graphmill, [1, 2])
    graphmill.text(*SUM, *SAVING)
    earlier = saved_files(graphmill)
    save_terms(graphmill, [1], rows=[5])
    graphmill.error(*SUM, *SAVING, "--overwrite")
    assert saved_files(graphmill) == earlier


def test_a_step_that_fails_half_way_saves_nothing(graphmill):
    text = (FILES / "sum.gmir").read_text()
    text = text.replace("%set_total, %set_lowest", "%check")
    check = """%limit = Constant() {value=float32[1]{5}}
%is_small = Less(%x, %limit)
%check = Assert(%is_small) after(%set_total)
"""
    (graphmill.folder / "late.gmir").write_text(text.replace("%step =", check + "%step ="))
    save_terms(graphmill, [1, 2, 7])
    assert "assertion failed" in graphmill.error("train", "late.gmir", *SUM[2:], *SAVING)
    assert saved_files(graphmill) == {}


@pytest.mark.parametrize("threads", ["1", "2"])
def test_an_error_in_a_dataset_leaves_the_steps_before_it_saved(graphmill, threads):
    (graphmill.folder / "sum.gmir").write_text(SUMMING)
    command = [
        "train",
        "sum.gmir",
        "--init",
        "init",
        "--step",
        "step",
        *SAVING,
        "--resume",
        "--threads",
        threads,
    ]
    assert "nine" in graphmill.error(*command)
    assert saved_value(graphmill, "total", "sum.gmir") == 36
    assert trained(graphmill, *command) == {"total": 47}


def test_ranks_save_together_before_they_fail_on_their_data(graphmill):
    (graphmill.folder / "sum.gmir").write_text(SUMMING)
    done = graphmill.on_ranks(
        2, "train", "sum.gmir", "--step", "step", "--init", "init", *SAVING, "--data-parallel"
    )
    assert done.returncode == 1
    assert done.stderr.count("graphmill: error") == 1
    assert "nine" in done.stderr
    assert saved_value(graphmill, "total", "sum.gmir") == 36
