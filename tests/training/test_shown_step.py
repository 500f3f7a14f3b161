"""`explain`, `bench` and `opt` take a step as `train` runs it."""

import pytest

# The step never updates `rate`, so a model that is only loaded takes it for a constant.
STEP = """gmir 1
%half = Constant() {value=float32[]{0.5}}
%set_rate = AssignVariable(%half) {name="rate", type=float32[]}
%init = AssignVariable(%half) {name="w", type=float32[]} after(%set_rate)
%rate = ReadVariable() {name="rate", type=float32[]}
%w = ReadVariable() {name="w", type=float32[]}
%next = Mul(%w, %rate)
%step = AssignVariable(%next) {name="w", type=float32[]}
%sine = Sin(%w)
%watch = Summary(%sine) {kind=scalar, name="sine"}
%cosine = Cos(%w)
"""
FLAGS = ["step.gmir", "--init", "init", "--step", "step"]


def ops_of(graphmill, verb: str, *flags: str) -> list[str]:
    (graphmill.folder / "step.gmir").write_text(STEP)
    if verb == "opt":
        lines = graphmill.text("opt", *FLAGS, *flags).splitlines()
        return [line.split(" = ")[1].split("(")[0] for line in lines if " = " in line]
    if verb == "bench":
        steps = graphmill.json("bench", *FLAGS, "--profile", "--runs", "1", *flags)["profile"]["steps"]
    else:
        steps = graphmill.json("explain", *FLAGS, *flags)["steps"]
    return [step["op"] for step in steps]


@pytest.mark.parametrize("verb", ["explain", "bench", "opt"])
def test_the_step_has_all_its_variables_and_summaries_but_no_fetch(graphmill, verb):
    ops = ops_of(graphmill, verb, "--fetch", "cosine")
    assert (ops.count("ReadVariable"), ops.count("Sin"), ops.count("Cos")) == (2, 1, 0)


@pytest.mark.parametrize("verb", ["explain", "bench", "opt"])
def test_the_summaries_can_be_left_out(graphmill, verb):
    ops = ops_of(graphmill, verb, "--no-summaries")
    assert (ops.count("ReadVariable"), ops.count("Sin")) == (2, 0)
