"""Random ops and shuffles without a seed of their own, in the graph that make_files.py calls `unseeded`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from training_commands import FILES, trained

MODEL = FILES / "unseeded.pb"
DRAWS = ["normal", "permuted", "shuffled", "mapped", "inner"]
FLAGS = ["--init", "begin", *(word for name in [*DRAWS, "seeded"] for word in ("--fetch", name))]
TRAIN = ["train", MODEL, "--init", "init", "--step", "train"]
NOISE = """gmir 1
%one = Constant() {value=int64[]{1}}
%size = Constant() {value=int64[1]{20}}
%key = Constant() {value=uint64[1]{5}}
%number = AdvanceCounter(%one) {name="noise", unseeded=true}
%counter = Concat(%key, %number)
%y = Random(%size, %key, %counter)
Output(%y) {name="y"}
"""


def onnx_model():
    half = helper.make_tensor("half", TensorProto.FLOAT, [64], [0.5] * 64)
    training = helper.make_tensor("training", TensorProto.BOOL, [], [True])
    nodes = [
        helper.make_node("RandomNormal", [], ["normal"], shape=[20]),
        helper.make_node("Bernoulli", ["half"], ["tossed"]),
        helper.make_node("Dropout", ["half", "", "training"], ["dropped"]),
        helper.make_node("RandomUniform", [], ["seeded"], shape=[3], seed=7.0),
    ]
    outputs = [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None) for node in nodes]
    graph = helper.make_graph(nodes, "draws", [], outputs, [half, training])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def same_in(first: dict, second: dict) -> set[str]:
    return {name for name in first if np.array_equal(first[name], second[name])}


@pytest.mark.parametrize(
    "kind", ["onnx", "tensorflow", "compiled onnx", "compiled tensorflow", "release 0.1"]
)
def test_each_load_draws_other_numbers_unless_it_is_given_a_seed(graphmill, kind):
    model, flags = (onnx_model(), []) if kind.endswith("onnx") else (MODEL, FLAGS)
    from_source = graphmill.run(model, {}, *flags, "--seed", "1")
    if kind.startswith("compiled"):
        graphmill.text("compile", model, *flags, "--seed", "1", "-o", "model.gmill")
        model, flags = "model.gmill", []
    if kind == "release 0.1":
        model, flags = FILES / "version_1_unseeded.gmill", []

    def drawn(*seed: str) -> dict:
        return graphmill.run(model, {}, *flags, *seed)

    assert same_in(drawn(), drawn()) == {"seeded"}
    given = drawn("--seed", "1")
    assert same_in(given, drawn("--seed", "2")) == {"seeded"}
    assert same_in(given, drawn("--seed", "1", "--threads", "1")) == set(given)
    if kind != "release 0.1":
        assert same_in(given, from_source) == set(given)


def test_verify_gives_all_its_trials_one_seed(graphmill):
    graphmill.text("verify", onnx_model())
    graphmill.text("verify", MODEL, *FLAGS)


def test_a_checkpoint_keeps_the_fresh_seed(graphmill):
    graphmill.text(*TRAIN, "--steps", "0", "--save-checkpoint", "start")
    unstopped = trained(graphmill, *TRAIN, "--steps", "60", "--checkpoint", "start")
    graphmill.text(*TRAIN, "--steps", "25", "--checkpoint", "start", "--save-checkpoint", "model")
    assert trained(graphmill, *TRAIN, "--steps", "60", "--save-checkpoint", "model", "--resume") == unstopped
    assert trained(graphmill, *TRAIN, "--steps", "60") != unstopped
    assert trained(graphmill, *TRAIN, "--steps", "60", "--checkpoint", "start", "--seed", "1") != unstopped


def test_init_nodes_draw_with_the_checkpoints_seed(graphmill):
    (graphmill.folder / "model.gmir").write_text(
        NOISE.replace('Output(%y) {name="y"}\n', "")
        + """%rows = SliceDataset(%y)
%iterator = Iterator() {name="rows"}
%init = MakeIterator(%rows, %iterator)
%row, %ended = GetNext(%iterator) {types=1, types0=float32[]}
%step = AssignVariable(%row) {name="row", type=float32[]}
"""
    )
    train = ["train", "model.gmir", "--init", "init", "--step", "step"]
    unstopped = trained(graphmill, *train, "--steps", "5", "--seed", "3")
    graphmill.text(*train, "--steps", "2", "--seed", "3", "--save-checkpoint", "model")
    assert trained(graphmill, *train, "--steps", "3", "--checkpoint", "model") == unstopped


def printed_by(script: str, folder: Path) -> list[str]:
    prelude = f"""
import os, time, graphmill as gm
MODEL, DRAWS = {str(MODEL)!r}, {DRAWS!r}
def show(results):
    print(*(results[name].tobytes().hex() for name in results), flush=True)
def is_asleep(task):
    return int(task) == os.getpid() or open(f"/proc/self/task/{{task}}/stat").read().split()[2] == "S"
def in_child(action):
    # An iterator that is making an element at the fork is lost to the child.
    while not all(map(is_asleep, os.listdir("/proc/self/task"))):
        time.sleep(0.01)
    if (child := os.fork()) == 0:
        action()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    package = Path(__file__).resolve().parents[2] / "build" / "release" / "python"
    done = subprocess.run(
        [sys.executable, "-Wignore::DeprecationWarning", "-c", prelude + script],
        env={**os.environ, "PYTHONPATH": str(package)},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def counts_of_different(lines: list[str]) -> set[int]:
    """Over the columns."""
    return {len(set(column)) for column in zip(*map(str.split, lines), strict=True)}


@pytest.mark.parametrize(("runs_before", "threads"), [(0, 2), (1, 1), (2, 2)])
@pytest.mark.parametrize(("seed", "different"), [("", 3), ("seed=1", 1)])
def test_forked_children_draw_their_own_numbers_unless_there_is_a_seed(
    tmp_path, seed, different, runs_before, threads
):
    script = f"""
model = gm.load(MODEL, init="begin", fetch=DRAWS, threads={threads}, {seed})
for _ in range({runs_before}):
    model.run()
in_child(lambda: show(model.run()))
in_child(lambda: show(model.run()))
show(model.run())
"""
    assert counts_of_different(printed_by(script, tmp_path)) == {different}


def test_a_forked_child_loses_no_element_that_was_made_ahead(tmp_path):
    script = """
model = gm.load(MODEL, init="begin", fetch="shuffled", threads=2)
def read(batches):
    return [row for _ in range(batches) for row in model.run()["shuffled"].tolist()]
early = read(3)
in_child(lambda: print(sorted(early + read(47)) == list(range(1000)), flush=True))
"""
    assert printed_by(script, tmp_path) == ["True"]


def test_a_forked_childs_checkpoint_goes_on_as_the_child_does(tmp_path):
    script = """
def started():
    session = gm.Session(threads=1)
    return session, session.add(MODEL, init=["begin", "init"], fetch=DRAWS)
session, graph = started()
session.run(graph)
def work():
    session.run(graph)
    session.save_checkpoint("child")
    show(session.run(graph))
in_child(work)
session, graph = started()
session.restore_checkpoint("child")
show(session.run(graph))
"""
    child, resumed = printed_by(script, tmp_path)
    assert child == resumed


@pytest.mark.parametrize(("seed", "different"), [("", 2), ("seed=1", 1)])
def test_sessions_and_built_graphs_take_a_seed(tmp_path, seed, different):
    script = f"""
import numpy as np
def built():
    graph = gm.Graph()
    graph.output("y", graph.op("AdvanceCounter", np.int64(1), name="noise", unseeded=True))
    return graph
for _ in range(2):
    first, second, third = gm.Session({seed}), gm.Session(), gm.Session({seed})
    show({{
        **first.run(first.add(MODEL, init="begin", fetch=DRAWS)),
        "in add": second.run(second.add(MODEL, fetch="normal", {seed}))["normal"],
        "added": third.run(third.add(built()))["y"],
        "compiled": built().compile({seed}).run()["y"],
    }})
"""
    assert counts_of_different(printed_by(script, tmp_path)) == {different}


def test_an_iterator_that_is_started_again_draws_other_numbers(tmp_path):
    script = """
session = gm.Session(seed=1)
begin, read = session.add(MODEL, step="begin"), session.add(MODEL, fetch=DRAWS)
for _ in range(2):
    session.run(begin)
    show(session.run(read))
"""
    assert counts_of_different(printed_by(script, tmp_path)) == {2}
