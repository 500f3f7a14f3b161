"""`--data-parallel` for graphs that hold the batch's size as constants, spelt as TensorFlow spells them."""

import re

import numpy as np
import pytest
import steps
from test_data_parallel import FROM_FILE, SHARED, check_against, prepare, train_on

SUM = "%loss = Reduce(%squares) {keep_dims=false}\n"
SPREAD = "%unit = Reshape(%seed, %ones)\n%spread = Tile(%unit, %sizes)\n"
# Each gives %loss, and its gradient for %squares.
LOSSES = {
    "sum": f"{SUM}%seed = Identity(%one)\n{SPREAD}%d_squares = Identity(%spread)",
    "mean": f"""%loss = Reduce(%squares) {{reduction=mean, keep_dims=false}}
%seed = Identity(%one)\n{SPREAD}%d_squares = Div(%spread, %terms)""",
    "sum over its count": f"""%total = Reduce(%squares) {{keep_dims=false}}
%count = Cast(%size)
%loss = Div(%total, %count)
%seed = Div(%one, %count)\n{SPREAD}%d_squares = Identity(%spread)""",
    "sum over the examples": """%total = Reduce(%squares) {keep_dims=false}
%rows = Gather(%sizes, %first)
%counts = Cast(%rows)
%count = Reshape(%counts, %no_axes)
%loss = Div(%total, %count)
%d_squares = Div(%one, %count)""",
    "sum without a spread": f"{SUM}%d_squares = Identity(%one)",
}
METRIC = """%misses = Abs(%error)
%missed = Reduce(%misses) {keep_dims=false}
%more_missed = Add(%sum, %missed)
%more_seen = Add(%seen, %terms)
%sum_done = AssignVariable(%more_missed) {name="sum", type=float32[]}
%seen_done = AssignVariable(%more_seen) {name="seen", type=float32[]}
%more_loss = Add(%losses, %loss)
%losses_done = AssignVariable(%more_loss) {name="losses", type=float32[]}
"""


def regression(loss: str, rows: int, metric: str = METRIC) -> str:
    numbers = {"terms": 2.0 * rows, "examples": float(rows), "size": 2 * rows, "sizes": [rows, 2]}
    return f"""gmir 1
{steps.inputs("x", "y", rows=rows)}
{steps.constants(rate=0.01, first=[0], flat=[-1, 16], one=1.0, weight=0.3, ones=[1, 1], **numbers)}
{steps.constants(no_axes=np.zeros(0, int))}
{steps.variables(out=(16, 2), bias=(2,), sum=(), seen=(), losses=())}
%pixels = Reshape(%x, %flat)
%product = MatMul(%pixels, %out)
%guess = Add(%product, %bias)
%error = Sub(%guess, %y)
%squares = Mul(%error, %error)
{loss}
%d_guess = Mul(%d_squares, %error)
%d_out = MatMul(%pixels, %d_guess) {{transpose_left=true}}
%d_bias = Reduce(%d_guess, %first) {{keep_dims=false}}
{steps.descend("out", "d_out")}{steps.descend("bias", "d_bias")}{metric}
%step = NoOp() after(%out_done, %bias_done, %sum_done, %seen_done, %losses_done)
"""


@pytest.mark.parametrize("loss", LOSSES)
def test_the_loss_its_gradient_and_a_metric_are_those_of_the_combined_batch(graphmill, loss):
    prepare(graphmill, regression(LOSSES[loss], 4), "x", "y", rows=32)
    assert train_on(graphmill, 2, *SHARED).stderr == ""
    prepare(graphmill, regression(LOSSES[loss], 8), "x", "y", rows=32)
    check_against(graphmill, *FROM_FILE, "--batch", "8")


def test_a_mean_counts_only_the_ranks_that_have_a_batch(graphmill):
    prepare(graphmill, regression(LOSSES["mean"], 4), "x", "y", rows=4)
    train_on(graphmill, 2, *SHARED)
    check_against(graphmill, *FROM_FILE, "--batch", "4")


def test_noise_that_stands_for_examples_differs_by_rank(graphmill):
    text = f"""gmir 1\n{steps.inputs("y", rows=4)}{steps.constants(first=[0], sizes=[4, 3], two=[2])}
%key = Constant() {{value=uint64[1]{{7}}}}
%used = AdvanceCounter(%two) {{name="draws"}}
%counter = Concat(%used, %key)
%noise = Random(%sizes, %key, %counter)
%fake = Reduce(%noise, %first) {{reduction=mean, keep_dims=false}}
%real = Reduce(%y, %first) {{keep_dims=false}}
%a = AssignVariable(%fake) {{name="fake", type=float32[3]}}
%b = AssignVariable(%real) {{name="real", type=float32[2]}}
%init = NoOp()
%step = NoOp() after(%a, %b)
"""
    prepare(graphmill, text, "y", rows=8)
    train_on(graphmill, 2, *SHARED)
    graphmill.text(*FROM_FILE, "--batch", "4", "--steps", "1", "-o", "alone.npz")
    with np.load(graphmill.folder / "found.npz") as found, np.load(graphmill.folder / "alone.npz") as alone:
        assert np.abs(found["fake"] - alone["fake"]).max() > 0.01


def summed(seed: str) -> str:
    return f"{SUM}%seed = {seed}\n{SPREAD}%d_squares = Identity(%spread)"


# The loss, and the constant that its error names.
UNPROVED = {
    "a factor": (summed("Mul(%one, %weight)"), "weight"),
    "a divisor that is no size": (summed("Div(%one, %terms)"), "terms"),
    "a weight on a mean": (LOSSES["mean"].replace("Identity(%one)", "Mul(%one, %weight)"), "weight"),
    "a factor on the rows": (
        summed("Identity(%one)").replace("Identity(%spread)", "Mul(%spread, %weight)"),
        "weight",
    ),
    "a folded factor": (f"{SUM}%d_squares = Identity(%weight)", "weight"),
    "a folded gradient": (f"{SUM}{steps.constants(d_squares=np.full((4, 2), 0.3))}", "d_squares"),
    "a divisor of the loss alone": (
        "%total = Reduce(%squares) {keep_dims=false}\n"
        "%loss = Div(%total, %examples)\n%d_squares = Identity(%one)",
        "examples",
    ),
}


def check_refusal(graphmill, text: str, constant: str) -> None:
    prepare(graphmill, text, "x", "y", rows=32)
    error = graphmill.error(*SHARED)
    assert f"'{constant}' (Constant) may or may not have been computed from that size" in error
    assert "leave the batch size open" in error


@pytest.mark.parametrize("case", UNPROVED)
def test_a_constant_that_may_hide_the_size_is_refused(graphmill, case):
    loss, constant = UNPROVED[case]
    check_refusal(graphmill, regression(loss, 4), constant)


def test_a_factor_on_a_summed_gradient_is_refused(graphmill):
    text = regression(LOSSES["sum"], 4).replace("%d_out = MatMul", "%d_sum = MatMul")
    check_refusal(graphmill, text.replace("%d_bias =", "%d_out = Mul(%d_sum, %weight)\n%d_bias ="), "weight")


def test_a_count_without_a_total_is_refused(graphmill):
    metric = METRIC.replace("Add(%seen, %terms)", "Add(%seen, %examples)")
    check_refusal(graphmill, regression(LOSSES["sum"], 4, metric), "examples")


def test_a_mean_that_opt_has_folded_is_refused(graphmill):
    prepare(graphmill, regression(LOSSES["mean"], 4), "x", "y", rows=32)
    graphmill.text("opt", "step.gmir", "--step", "out_done", "-o", "folded.gmir")
    folded = (graphmill.folder / "folded.gmir").read_text()
    (update,) = re.findall(r"%(\S+) = Optimise", folded)
    flags = ["--step", update, "--data", "rows.npz", "--batch", "4", "--data-parallel"]
    assert "leave the batch size open" in graphmill.error("train", "folded.gmir", *flags)
