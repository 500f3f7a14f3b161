"""The collective ops, and what a process makes of its launcher."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from conftest import BINARY

# Each rank has a row of `x`. What differs by rank is gathered, so that any rank's results tell all.
SOURCE = """gmir 1
%x = Input() {type=float32[ranks, 6]}
%rank = Rank()
%own = Gather(%x, %rank)
"""
OPS = """
%sum = AllReduce(%own)
%mean = AllReduce(%own) {reduction=mean}
%min = AllReduce(%own) {reduction=min}
%max = AllReduce(%own) {reduction=max}
%product = AllReduce(%own) {reduction=product}
%half = Cast(%own) {to=float16}
%half_sum = AllReduce(%half)
%small = Cast(%rank) {to=int8}
%small_sum = AllReduce(%small)
%count = RankCount()
%sent = Broadcast(%own) {root=2}
%all_sent = AllGather(%sent)
%part = ReduceScatter(%own)
%parts = AllGather(%part)
%zero = Constant() {value=int64[]{0}}
%one = Constant() {value=int64[]{1}}
%list = Range(%zero, %rank, %one)
%lists = AllGather(%list)
%ranks = AllGather(%rank)
%end = Constant() {value=int64[]{100001}}
%numbers = Range(%zero, %end, %one)
%long = Mul(%numbers, %rank)
%long_sum = AllReduce(%long)
"""
X = np.arange(18, dtype=np.float32).reshape(3, 6) % 7 - 2
X[1, 0] = np.nan


def write(graphmill, text: str, *outputs: str) -> list[str]:
    shown = "".join(f'Output(%{name}) {{name="{name}"}}\n' for name in outputs)
    (graphmill.folder / "ops.gmir").write_text(SOURCE + text + shown)
    return ["run", "ops.gmir", *graphmill.feed({"x": X})]


@pytest.mark.parametrize("over", ["vader", "tcp"])
def test_each_op_combines_the_ranks_tensors(graphmill, over):
    wanted = {
        **{name: getattr(X, name)(0) for name in ("sum", "mean", "min", "max")},
        "product": X.prod(0),
        "half_sum": X.sum(0).astype(np.float16),
        "small_sum": np.int8(3),
        "count": np.int64(3),
        "all_sent": np.tile(X[2], 3),
        "parts": X.sum(0),
        "lists": np.array([0, 0, 1]),
        "ranks": np.arange(3),
        "long_sum": 3 * np.arange(100001),
    }
    script = 'exec "$@" -o "rank$OMPI_COMM_WORLD_RANK.npz"'
    done = graphmill.on_ranks(
        3, "-c", script, "sh", BINARY, *write(graphmill, OPS, *wanted), over=over, program="sh"
    )
    assert done.returncode == 0, done.stderr
    for rank in range(3):
        with np.load(graphmill.folder / f"rank{rank}.npz") as found:
            for name, value in wanted.items():
                np.testing.assert_array_equal(found[name], value, err_msg=name, strict=True)


def test_ranks_that_give_different_shapes_get_an_error(graphmill):
    done = graphmill.on_ranks(
        2, *write(graphmill, OPS[OPS.index("%zero") :] + "%bad = AllReduce(%list)\n", "bad")
    )
    assert done.returncode != 0
    assert "is at another op, type or shape" in done.stderr


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("%bad = Broadcast(%own) {root=1}\n", "the ranks are 0 to 0"),
        ("%bad = AllReduce(%rank) {reduction=mean}\n", "needs floats"),
        ("%bad = ReduceScatter(%rank)\n", "no rows"),
        ('%word = Constant() {value=string[]{"a"}}\n%bad = AllGather(%word)\n', "cannot be sent"),
    ],
)
def test_what_cannot_be_exchanged_is_refused(graphmill, text, reason):
    assert reason in graphmill.error(*write(graphmill, text, "bad"))


def test_the_builder_offers_the_ops(graphmill):
    script = """
import graphmill
graph = graphmill.Graph()
rank = graph.op("Rank")
graph.output("mean", graph.op("AllReduce", graph.op("Cast", rank, to="float32"), reduction="mean"))
graph.output("ranks", graph.op("RankCount"))
results = graph.compile().run({})
assert (results["mean"], results["ranks"]) == (0.5, 2), results
"""
    path = f"PYTHONPATH={BINARY.parent / 'python'}"
    done = graphmill.on_ranks(2, path, sys.executable, "-c", script, program="env")
    assert done.returncode == 0, done.stderr


def test_without_the_plug_in_one_rank_works_and_several_say_what_is_missing(graphmill):
    words = [shutil.copy(BINARY, graphmill.folder), *write(graphmill, "%sum = AllReduce(%own)\n", "sum")]
    assert subprocess.run(words, cwd=graphmill.folder, capture_output=True).returncode == 0
    done = graphmill.on_ranks(2, *words[1:], program=words[0])
    assert done.returncode != 0
    assert "MPI plug-in" in done.stderr
    assert "libmpi" not in subprocess.check_output(["ldd", BINARY], text=True)


def test_the_ranks_of_a_machine_share_its_cores(graphmill):
    def defaults(text: str) -> list[int]:
        return [int(count) for count in re.findall(r"the cores available, here (\d+)", text)]

    (alone,) = defaults(graphmill.text("run", "--help"))
    assert alone <= len(os.sched_getaffinity(0))
    assert defaults(graphmill.on_ranks(2, "run", "--help").stdout) == [max(alone // 2, 1)] * 2
