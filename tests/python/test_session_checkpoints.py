"""What keeps a Session from losing the work of training."""

import itertools
import signal

import numpy as np
import pytest

import graphmill as gm


def adder(start=0.0, dtype=np.float32) -> tuple[gm.Session, int]:
    """A step adds `x` to `total`."""
    graph = gm.Graph()
    graph.variable("total", np.array(start, dtype))
    x = graph.input("x", dtype, [])
    graph.assign("total", graph.op("Add", graph.read("total"), x))
    graph.summary("x", x)
    session = gm.Session()
    return session, session.add(graph)


def saved_total(prefix, dtype=np.float32):
    session, _ = adder(dtype=dtype)
    session.restore_checkpoint(prefix)
    return session.read("total")


def terms(*values):
    return ({"x": value} for value in values)


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("term", "found"), [(np.nan, "NaN"), (-np.inf, "an infinity")])
def test_a_spoilt_variable_stops_training_and_is_never_saved(prefix, dtype, term, found):
    session, step = adder(dtype=dtype)
    largest = np.finfo(dtype).max

    def train(data) -> None:
        session.train(step, data=data, save=lambda _: session.save_checkpoint(prefix))

    train(terms(largest))
    message = f"{found} into variable 'total'"
    for data in (itertools.chain(terms(0, 0, term), itertools.repeat({"x": 0})), terms(0), terms()):
        with pytest.raises(gm.Error, match=message):
            train(data)
    with pytest.raises(gm.Error, match=message):
        session.save_checkpoint(prefix, overwrite=True)
    assert saved_total(prefix, dtype) == largest
    session.restore_checkpoint(prefix)
    train(terms(-largest))
    assert saved_total(prefix, dtype) == 0


def test_single_runs_are_checked_when_they_are_saved(prefix):
    session, step = adder()
    session.run(step, {"x": np.nan})
    with pytest.raises(gm.Error, match="NaN into variable 'total'"):
        session.save_checkpoint(prefix)
    assert not list(prefix.parent.iterdir())


def test_what_the_host_has_written_need_not_be_finite(prefix):
    session, step = adder()
    session.train(step, data=terms(1))
    session.write("total", np.nan)
    session.train(step, data=terms(1))
    session.save_checkpoint(prefix)
    assert np.isnan(saved_total(prefix))


def test_a_variable_that_started_infinite_may_be_so_again_after_a_resume_but_not_nan(prefix):
    graph = gm.Graph()
    graph.variable("best", np.float32(np.inf))
    graph.assign("best", graph.input("x", np.float32, []))
    first, second = gm.Session(), gm.Session()
    first.train(first.add(graph), data=terms(3))
    first.save_checkpoint(prefix)
    step = second.add(graph)
    second.restore_checkpoint(prefix)
    assert second.train(step, data=terms(2, np.inf)).steps == 2
    with pytest.raises(gm.Error, match="NaN into variable 'best'"):
        second.train(step, data=terms(np.nan))


def test_a_session_replaces_only_what_it_has_saved_or_restored(prefix):
    (first, step), (second, _) = adder(1), adder(2)
    for _ in range(2):
        first.run(step, {"x": 10})
        first.save_checkpoint(prefix)
    with pytest.raises(gm.Error, match="overwrite"):
        second.save_checkpoint(prefix)
    second.restore_checkpoint(prefix)
    assert second.read("total") == 21
    second.write("total", 5)
    second.save_checkpoint(prefix)
    with pytest.raises(gm.Error, match="overwrite"):
        first.save_checkpoint(prefix)
    assert saved_total(prefix) == 5
    first.save_checkpoint(prefix, overwrite=True)
    first.save_checkpoint(prefix)
    assert saved_total(prefix) == 21


@pytest.mark.parametrize("culprit", ["data", "feed", "summary", "should_stop"])
def test_the_steps_before_an_exception_are_saved(prefix, culprit):
    session, step = adder()

    def data():
        yield from terms(1, 2)
        yield {"x": [1, 2]} if culprit == "feed" else {"x": 1 / 0}

    if culprit == "summary":
        session.on_summary(lambda summary: 1 / (2 - summary.step))
    should_stop = (lambda steps: 0 / (2 - steps)) if culprit == "should_stop" else None
    with pytest.raises(gm.Error if culprit == "feed" else ZeroDivisionError):
        session.train(
            step, data=data(), should_stop=should_stop, save=lambda _: session.save_checkpoint(prefix)
        )
    assert saved_total(prefix) == 3


def test_a_save_that_fails_is_not_repeated():
    session, step = adder()
    calls = []
    with pytest.raises(ZeroDivisionError):
        session.train(step, data=terms(1, 2), save_every=1, save=lambda step: calls.append(step) or 1 / 0)
    assert calls == [1]


def test_ctrl_c_in_the_data_saves(prefix):
    session, step = adder()

    def data():
        yield from terms(1, 2)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        session.train(step, data=data(), save=lambda _: session.save_checkpoint(prefix))
    assert saved_total(prefix) == 3


def test_writing_a_spoilt_value_back_does_not_make_it_good(prefix):
    session, step = adder()
    session.run(step, {"x": np.nan})
    session.write("total", np.clip(session.read("total"), -1, 1))
    with pytest.raises(gm.Error, match="NaN into variable 'total'"):
        session.save_checkpoint(prefix)


RESETTABLE = """gmir 1
%zero = Constant() {value=float32[]{0}}
%init = AssignVariable(%zero) {name="total", type=float32[]}
%x = Input() {type=float32[]}
%key = Constant() {value=string[]{"key"}}
%table = Table() {name="weights", key=string, value=float32, mutable=true}
%step = TableInsert(%table, %key, %x)
"""


def test_a_spoilt_table_stops_training_and_is_never_saved(prefix):
    model = prefix.with_suffix(".gmir")
    model.write_text(RESETTABLE)
    session = gm.Session()
    step = session.add(model, init=["init"], step=["step"])
    with pytest.raises(gm.Error, match="NaN into table 'weights'"):
        session.train(step, data=terms(1, np.nan), save=lambda _: session.save_checkpoint(prefix))
    assert not prefix.with_suffix(".index").exists()


def test_a_session_that_is_initialised_again_starts_from_no_checkpoint(prefix):
    model = prefix.with_suffix(".gmir")
    model.write_text(RESETTABLE)
    session = gm.Session()
    session.add(model, init=["init"], step=["step"])
    session.save_checkpoint(prefix)
    session.add(model, init=["init"], step=["step"])
    with pytest.raises(gm.Error, match="neither saved nor restored"):
        session.save_checkpoint(prefix)
