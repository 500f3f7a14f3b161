"""Ctrl-C, `cancel` and time limits inside loads and single kernels. Processor time stands for promptness."""

import contextlib
import os
import signal
import threading
import time

import numpy as np
import pytest

import graphmill as gm

SIDE = 4000
# Each piece of work here takes at least half a minute if nothing stops it.
MOST_SECONDS = 4


@contextlib.contextmanager
def stopped_by(stop, expected):
    """Calls `stop` once the process has been at work for a while."""
    start = time.process_time()
    is_over = threading.Event()

    def watch():
        while not is_over.wait(0.01):
            if time.process_time() > start + 0.3:
                return stop()
        return None

    watcher = threading.Thread(target=watch)
    try:
        with pytest.raises(expected) as raised:
            watcher.start()
            yield
    finally:
        is_over.set()
        watcher.join()
    assert getattr(raised.value, "kind", "cancelled") == "cancelled"
    assert time.process_time() < start + MOST_SECONDS


def ctrl_c():
    return stopped_by(lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt)


def product():
    graph = gm.Graph()
    x = graph.input("x", "float64", ["n", "n"])
    graph.output("y", graph.op("MatMul", x, x))
    return graph


def constant_products(count=400, side=500):
    """Its matrix is its own square."""
    lines = [
        "gmir 1",
        f"%side = Constant() {{value=int64[2]{{{side}, {side}}}}}",
        f"%share = Constant() {{value=float64[]{{{1 / side}}}}}",
        "%m0 = Expand(%share, %side)",
        *(f"%m{number + 1} = MatMul(%m{number}, %m{number})" for number in range(count)),
        f'Output(%m{count}) {{name="y"}}\n',
    ]
    return "\n".join(lines)


@pytest.fixture
def slow_model(tmp_path):
    path = tmp_path / "slow.gmir"
    path.write_text(constant_products())
    return path


def test_ctrl_c_stops_a_product():
    model = product().compile()
    feed = np.ones((SIDE, SIDE))
    with ctrl_c():
        model.run({"x": feed})
    assert model.run({"x": [[3.0]]})["y"] == 9


@pytest.mark.parametrize("label", ["", "side"])
def test_cancel_stops_a_product_on_any_stream(label):
    graph = gm.Graph()
    x = graph.input("x", "float64", ["n", "n"])
    graph.output("z", graph.op("Neg", x))
    with graph.stream(label):
        graph.output("y", graph.op("MatMul", x, x))
    session = gm.Session(threads=2)
    number = session.add(graph)
    feed = np.ones((SIDE, SIDE))
    with stopped_by(session.cancel, gm.Error):
        session.run(number, {"x": feed})
    assert session.run(number, {"x": [[3.0]]})["y"] == 9


@pytest.mark.parametrize("load", [gm.load, gm.InferenceSession, gm.explain, gm.verify])
def test_ctrl_c_stops_a_load(load, slow_model):
    with ctrl_c():
        load(slow_model)


def test_ctrl_c_and_cancel_stop_a_sessions_compilation(slow_model):
    session = gm.Session()
    number = session.add(slow_model)
    for call in (session.build, session.run, session.train):
        with ctrl_c():
            call(number)
    for call in (session.build, session.run):
        with stopped_by(session.cancel, gm.Error):
            call(number)
    session.remove(number)


def test_a_compilation_that_was_stopped_goes_on_at_the_next_use():
    def run(inputs, _):
        session.cancel()
        assert has_stopped.wait(60)
        return inputs

    has_stopped = threading.Event()
    graph = gm.Graph({"Same": gm.CustomOp(run)})
    # The compilation folds this op.
    one = graph.op("Same", graph.constant(np.float32(1)))
    graph.output("y", graph.op("Mul", graph.input("x", "float32", []), one))
    session = gm.Session()
    number = session.add(graph)
    with pytest.raises(gm.Error, match="cancelled"):
        session.run(number, {"x": 2})
    has_stopped.set()
    assert session.run(number, {"x": 2})["y"] == 2


def test_ctrl_c_stops_the_wait_for_another_threads_run():
    def hold(inputs, _):
        is_holding.set()
        while not may_end.is_set():
            pass
        return inputs

    is_holding, may_end = threading.Event(), threading.Event()
    graph = gm.Graph({"Hold": gm.CustomOp(hold)})
    graph.variable("v", 1.0)
    graph.assign("v", graph.op("Hold", graph.read("v")))
    session = gm.Session()
    number = session.add(graph)
    future = session.run_async(number)
    is_holding.wait()
    try:
        for call in (lambda: session.run(number), lambda: session.read("v"), lambda: session.write("v", 2.0)):
            with ctrl_c():
                call()
    finally:
        may_end.set()
    future.result()


def test_a_time_limit_bounds_the_folding_of_a_product():
    graph = gm.Graph()
    x = graph.constant(np.ones((1800, 1800)))
    graph.output("y", graph.op("MatMul", x, x))
    start = time.process_time()
    with pytest.raises(gm.Error, match="time limit"):
        graph.compile(time_limit=0.01).run()
    assert time.process_time() < start + MOST_SECONDS


MANY = 2**23
KERNELS = {
    "Pow": lambda graph, x: graph.op("Pow", x, x),
    "Softmax": lambda graph, x: graph.op("Softmax", graph.op("Reshape", x, [-1, 64])),
    "Reduce": lambda graph, x: graph.op("Reduce", x, reduction="log_sum_exp"),
    "TopK": lambda graph, x: graph.op("TopK", x, MANY),
    "Unique": lambda graph, x: graph.op("Unique", x),
    "NumberToString": lambda graph, x: graph.op("NumberToString", x),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_time_limit_stops_a_kernel_whose_time_goes_with_its_size(name):
    graph = gm.Graph()
    graph.output("y", KERNELS[name](graph, graph.input("x", "float64", [MANY])))
    # The vector kernel of Softmax may be done before the limit.
    with pytest.raises(gm.Error, match="time limit"):
        graph.compile(time_limit=0.005, reference=name == "Softmax").run({"x": np.linspace(1, 2, MANY)})


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("length", [127, 131, 6 * 251, 100_003])
def test_the_plain_fourier_transform_which_nothing_stops_is_quick_for_any_length(length, inverse):
    graph = gm.Graph()
    graph.output("y", graph.op("Fourier", graph.input("x", "complex64", [2, length]), inverse=inverse))
    x = np.random.default_rng(0).standard_normal((2, 2 * length), np.float32).view(np.complex64)
    start = time.process_time()
    found = graph.compile(reference=True).run({"x": x})["y"]
    assert time.process_time() < start + MOST_SECONDS
    np.testing.assert_allclose(found, (np.fft.ifft if inverse else np.fft.fft)(x.astype(complex)), rtol=1e-6)
