"""The package in a process that forks, or ends while its threads work."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = f"""
import gc, os, signal, threading, time
import numpy as np
import graphmill as gm

DIGITS = {str(ROOT / "examples" / "digits.onnx")!r}
feeds = {{"x": np.ones((256, 256), np.float32)}}

def products(label=""):
    graph = gm.Graph({{"Nap": gm.CustomOp(lambda inputs, _: time.sleep(0.001) or inputs)}})
    x = graph.input("x", "float32", [256, 256])
    with graph.stream(label):
        graph.output("z", graph.op("Nap", x))
    graph.output("y", graph.op("MatMul", x, x))
    return graph

def in_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        print(action(), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
COUNTING = b"""gmir 1
%zero = Constant() {value=int64[]{0}}
%one = Constant() {value=int64[]{1}}
%many = Constant() {value=int64[]{1000}}
%numbers = RangeDataset(%zero, %many, %one) {types=1, types0=int64[]}
%iterator = Iterator() {name="numbers"}
%start = MakeIterator(%numbers, %iterator)
%number, %ended = GetNext(%iterator) {types=1, types0=int64[]}
Output(%number) {name="y"}
"""


def output_of(script):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build" / "release" / "python")}
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", PRELUDE + script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize("label", ["", "side"])
def test_a_forked_child_runs_and_frees_its_parents_model_with_threads_of_its_own(label):
    script = f"""
models = [products({label!r}).compile(threads=2)]
models[0].run(feeds)
in_child(lambda: models[0].run(feeds)["y"].min() == 256 and len(os.listdir("/proc/self/task")) > 1)
in_child(lambda: models.clear())
print(models[0].run(feeds)["y"].min())
"""
    assert output_of(script) == ["True", "None", "256.0"]


def test_a_forked_child_makes_asynchronous_runs():
    script = """
session = gm.Session()
graph = session.add(products())
session.run_async(graph, feeds).result()
in_child(lambda: session.run_async(graph, feeds).result()["y"].min())
"""
    assert output_of(script) == ["256.0"]


HOLDING = """
is_holding, may_end = threading.Event(), threading.Event()
parent = os.getpid()
def hold(inputs, _):
    if os.getpid() == parent:
        is_holding.set()
        may_end.wait()
    return inputs
def failure(action):
    try:
        action()
    except gm.Error as error:
        return "fork" in str(error)
graph = gm.Graph({"Hold": gm.CustomOp(hold)})
graph.variable("v", 1.0)
graph.assign("v", graph.op("Add", graph.op("Hold", graph.read("v")), 1))
"""


def test_a_child_forked_during_a_sessions_run_raises(tmp_path):
    script = f"""
session = gm.Session()
number = session.add(graph)
future = session.run_async(number)
is_holding.wait()
for action in (
    lambda: session.run(number),
    lambda: session.run_async(number).result(),
    lambda: session.train(number, 1),
    lambda: session.read("v"),
    lambda: session.write("v", 5.0),
    lambda: session.add(graph),
    lambda: session.save_checkpoint({str(tmp_path / "model")!r}),
    future.result,
):
    in_child(lambda: failure(action))
may_end.set()
future.result()
in_child(lambda: (session.run(number), session.read("v"))[1])
"""
    assert output_of(HOLDING + script) == ["True"] * 8 + ["3.0"]


def test_a_child_forked_during_the_run_of_a_model_with_variables_raises():
    script = """
model = graph.compile()
threading.Thread(target=model.run).start()
is_holding.wait()
in_child(lambda: failure(model.run))
may_end.set()
"""
    assert output_of(HOLDING + script) == ["True"]


def test_a_child_forked_during_a_compilation_raises():
    script = """
graph = gm.Graph({"Hold": gm.CustomOp(hold)})
folded = graph.op("Hold", graph.constant(np.float32(1)))
graph.output("y", graph.op("Mul", graph.input("x", "float32", []), folded))
session = gm.Session()
number = session.add(graph)
threading.Thread(target=session.build, args=[number]).start()
is_holding.wait()
in_child(lambda: (failure(lambda: session.run(number, {"x": 1})), session.release_memory())[0])
may_end.set()
"""
    assert output_of(HOLDING + script) == ["True"]


def test_a_child_forked_during_runs_of_a_model_without_variables_runs_it():
    script = """
model = gm.load(DIGITS)
image = {"image": np.ones((1, 8, 8), np.float32)}
def work():
    while True:
        model.run(image)
        model.release_memory()
threading.Thread(target=work, daemon=True).start()
for _ in range(20):
    in_child(lambda: len(model.run(image)) > 0)
"""
    assert output_of(script) == ["True"] * 20


def test_a_forked_child_goes_on_reading_a_dataset():
    script = f"""
models = [gm.load({COUNTING!r}, init="start", fetch="y", threads=2)]
def read(count):
    return [int(models[0].run()["y"]) for _ in range(count)][-1]
read(5)
def is_asleep(task):
    return int(task) == os.getpid() or open(f"/proc/self/task/{{task}}/stat").read().split()[2] == "S"
while not all(map(is_asleep, os.listdir("/proc/self/task"))):
    time.sleep(0.01)
in_child(lambda: read(200))
in_child(lambda: models.clear())
print(read(200))
"""
    assert output_of(script) == ["204", "None", "204"]


@pytest.mark.parametrize("call", ["model.run(feeds)", "session.run(graph, feeds)", "gm.load(DIGITS)"])
def test_the_interpreter_ends_quietly_while_daemon_threads_work(call):
    script = f"""
model = products("side").compile(threads=2)
session = gm.Session()
graph = session.add(products())
has_worked = threading.Event()
def work():
    while True:
        {call}
        has_worked.set()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
print(has_worked.wait())
"""
    assert output_of(script) == ["True"]


def test_resident_memory_is_flat_and_can_be_given_back():
    script = """
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")

graph = gm.Graph()
x = graph.input("x", "float32", ["rows"])
graph.output("y", graph.op("Reduce", graph.op("Concat", x, x, axis=0)))
session = gm.Session(memory_limit="100M", time_limit=60.5)
number = session.add(graph)

def run(rows):
    assert session.run(number, {"x": np.ones(rows, np.float32)})["y"].item() == 2 * rows

def resident_after(runs):
    for rows in np.random.default_rng(0).integers(1, 2000, runs):
        run(rows)
    return resident()

warm = resident_after(2000)
print(resident_after(20_000) - warm < 2**20)
try:
    run(2**24)
except gm.Error as error:
    print(error.kind)
run(2**23)
before = resident()
session.release_memory()
print(before - resident() > 2**25)
run(5)
"""
    assert output_of(script) == ["True", "limit", "True"]
