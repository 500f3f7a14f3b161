"""`train --data-parallel` under mpirun, against one process with the combined batch."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import steps

TRAIN = ["train", "step.gmir", "--init", "init", "--step", "step"]
FROM_FILE = [*TRAIN, "--data", "rows.npz", "--shuffle", "3"]
SHARED = [*FROM_FILE, "--batch", "4", "--data-parallel"]
MODELS = {"mlp": (steps.mlp, "x"), "cnn": (steps.cnn, "x"), "embedding": (steps.embedding, "words")}


def prepare(graphmill, text: str, *arrays: str, rows: int = 38) -> None:
    (graphmill.folder / "step.gmir").write_text(text)
    np.savez(graphmill.folder / "rows.npz", **{name: steps.ROWS[name][:rows] for name in arrays})


def prepare_mlp(graphmill, old: str = "", new: str = "") -> None:
    text = steps.mlp(steps.inputs("x", "y"))
    assert old in text
    prepare(graphmill, text.replace(old, new), "x", "y")


def train_on(graphmill, ranks: int, *words, **options):
    done = graphmill.on_ranks(ranks, *words, "-o", "found.npz", "--json", **options)
    assert done.returncode == 0, done.stderr
    return done


def check_against(graphmill, *words, tolerance: float = 1e-4) -> dict:
    report = graphmill.json(*words, "-o", "wanted.npz")
    with np.load(graphmill.folder / "found.npz") as found, np.load(graphmill.folder / "wanted.npz") as wanted:
        assert list(found) == list(wanted)
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], rtol=0, atol=tolerance, equal_nan=False)
    return report


@pytest.mark.parametrize(("ranks", "over"), [(2, "tcp"), (4, "vader")])
@pytest.mark.parametrize("model", MODELS)
def test_ranks_with_unequal_shares_end_as_one_process_with_the_combined_batch(graphmill, model, ranks, over):
    network, array = MODELS[model]
    prepare(graphmill, network(steps.inputs(array, "y")), array, "y")
    done = train_on(graphmill, ranks, *SHARED, "--epochs", "3", over=over)
    alone = check_against(graphmill, *FROM_FILE, "--batch", str(4 * ranks), "--epochs", "3")
    # Only rank 0 prints, or this would be no JSON.
    assert json.loads(done.stdout)["steps"] == alone["steps"]
    assert done.stderr == ""


def test_ranks_take_turns_at_an_iterator_with_a_thread_for_the_collectives(graphmill):
    prepare(graphmill, steps.embedding(steps.from_iterator("words", "y", batch=4)))
    train_on(graphmill, 3, *TRAIN, "--data-parallel", "--threads", "2", "--logdir", "logs")
    assert len(list((graphmill.folder / "logs").iterdir())) == 1
    prepare(graphmill, steps.embedding(steps.from_iterator("words", "y", batch=12)))
    assert check_against(graphmill, *TRAIN)["steps"] == 4


def test_a_sum_loss_and_a_layer_that_centres_the_batch_see_the_combined_batch(graphmill):
    centred = """%raw = Reshape(%x, %flat)
%centre = Reduce(%raw, %first) {reduction=mean}
%peak = Reduce(%raw) {reduction=max}
%centred = Sub(%raw, %centre)
%pixels = Div(%centred, %peak)"""
    text = steps.mlp(steps.inputs("x", "y")).replace("%pixels = Reshape(%x, %flat)", centred)
    prepare(graphmill, text.replace("Div(%two, %count)", "Identity(%rate)"), "x", "y")
    train_on(graphmill, 3, *SHARED, "--reference")
    check_against(graphmill, *FROM_FILE, "--batch", "12")


def test_a_fixed_batch_size_that_is_read_from_a_shape_is_the_combined_one(graphmill):
    prepare(graphmill, steps.embedding(steps.inputs("words", "y", rows=4)), "words", "y", rows=36)
    assert train_on(graphmill, 2, *SHARED).stderr == ""
    prepare(graphmill, steps.embedding(steps.inputs("words", "y")), "words", "y", rows=36)
    check_against(graphmill, *FROM_FILE, "--batch", "8")


def picking_one_column_a_row(rows: int) -> str:
    """As TensorFlow differentiates a gather from the flattened batch, whose row numbers are a constant."""
    return f"""{steps.constants(last=[1], starts=2 * np.arange(rows), length=2 * rows, pairs=[-1, 2])}
%columns = ArgReduce(%y) {{axis=1, keep_dims=false}}
%places = Add(%columns, %starts)
%d_picked = Reduce(%d_all, %last) {{keep_dims=false}}
%d_flat = SegmentReduce(%d_picked, %places, %length)
%d_guess = Reshape(%d_flat, %pairs)"""


def picking_the_same_columns(_rows: int) -> str:
    return f"""{steps.constants(columns=[1, 1], width=2)}
%d_picked = Transpose(%d_all)
%d_columns = SegmentReduce(%d_picked, %columns, %width)
%d_guess = Transpose(%d_columns)"""


@pytest.mark.parametrize("gradient", [picking_one_column_a_row, picking_the_same_columns])
def test_a_gradient_that_is_scattered_within_a_fixed_batch_stays_with_its_examples(graphmill, gradient):
    def prepare_for(rows: int) -> None:
        scattered = f"%d_all = Mul(%error, %factor)\n{gradient(rows)}"
        text = steps.mlp(steps.inputs("x", "y", rows=rows))
        prepare(graphmill, text.replace("%d_guess = Mul(%error, %factor)", scattered), "x", "y", rows=32)

    prepare_for(4)
    train_on(graphmill, 2, *SHARED)
    prepare_for(8)
    check_against(graphmill, *FROM_FILE, "--batch", "8")


@pytest.mark.parametrize("rows", ["batch", 4])
def test_random_numbers_for_examples_differ_by_rank_and_others_do_not(graphmill, rows):
    text = f"""gmir 1\n{steps.inputs("y", rows=rows)}{steps.constants(first=[0], two=[2], zero=0.0)}
%key = Constant() {{value=uint64[1]{{7}}}}
%used = AdvanceCounter(%two) {{name="draws"}}
%counter = Concat(%used, %key)
%shape = Shape(%y)
%mask = Random(%shape, %key, %counter)
%nothing = Mul(%y, %zero)
%masks = Add(%nothing, %mask)
%mean = Reduce(%masks, %first) {{reduction=mean, keep_dims=false}}
%noise = Random(%two, %key, %counter)
%a = AssignVariable(%mean) {{name="mean", type=float32[2]}}
%b = AssignVariable(%noise) {{name="noise", type=float32[2]}}
%init = NoOp()
%step = NoOp() after(%a, %b)
"""
    prepare(graphmill, text, "y", rows=8)
    train_on(graphmill, 2, *SHARED)
    graphmill.text(*FROM_FILE, "--batch", "4", "--steps", "1", "-o", "alone.npz")
    with np.load(graphmill.folder / "found.npz") as found, np.load(graphmill.folder / "alone.npz") as alone:
        assert found["noise"].tolist() == alone["noise"].tolist()
        assert np.abs(found["mean"] - alone["mean"]).max() > 0.01


def test_without_mpirun_there_is_one_rank(graphmill):
    prepare_mlp(graphmill)
    graphmill.text(*SHARED, "-o", "found.npz")
    check_against(graphmill, *FROM_FILE, "--batch", "4", tolerance=1e-6)


def test_explain_and_opt_show_the_pass_and_the_stream(graphmill):
    prepare_mlp(graphmill)
    words = ["step.gmir", "--init", "init", "--step", "step", "--data-parallel"]
    explanation = graphmill.text("explain", *words)
    assert "data-parallel" in explanation
    assert "collective" in explanation
    # A fused region would be printed first, as a graph of its own.
    text = graphmill.text("opt", *words, "--disable", "fuse-elementwise")
    assert text.rindex("FinishSums") < text.index("Sqrt")


def test_a_full_bucket_travels_while_the_backward_pass_goes_on(graphmill):
    text = f"""gmir 1\n{steps.constants(rate=0.1, zero=0.0, square=[512, 512])}
%zeros = Expand(%zero, %square)
%first_set = AssignVariable(%zeros) {{name="first", type=float32[512, 512]}}
%last_set = AssignVariable(%zeros) {{name="last", type=float32[512, 512]}}
%init = NoOp() after(%first_set, %last_set)
%x = Input() {{type=float32[batch, 512]}}
%d_last = MatMul(%x, %x) {{transpose_left=true}}
%a = Exp(%x)
%b = Softmax(%a)
%d_first = MatMul(%b, %a) {{transpose_left=true}}
{steps.descend("first", "d_first")}{steps.descend("last", "d_last")}
%step = NoOp() after(%first_done, %last_done)
"""
    prepare(graphmill, text)
    np.savez(graphmill.folder / "rows.npz", x=steps.RANDOM.random((10, 512), np.float32))
    report = graphmill.json("explain", "step.gmir", "--step", "step", "--data-parallel")
    ops = [step["op"] for step in report["steps"]]
    assert ops.index("StartSums") < ops.index("Softmax") < ops.index("FinishSums")
    train_on(graphmill, 3, *SHARED, "--epochs", "2")
    check_against(graphmill, *FROM_FILE, "--batch", "12", "--epochs", "2")


BY_PLACE = f"""{steps.constants(zero=0, one=1, last=[1])}
%rows = Gather(%shape, %zero)
%places = Range(%zero, %rows, %one)
%column = Unsqueeze(%places, %last)
%weights = Cast(%column)
%d_guess = Mul(%error, %weights)"""
REVERSED = f"""{steps.constants(back=[-1], before_all=[-(2**63)])}
%others = Slice(%y, %back, %before_all, %first, %back)
%error = Sub(%guess, %others)"""
MIXED_UP = f"""{steps.constants(zero=0)}
%seed = Constant() {{value=uint64[1]{{7}}}}
%counter = Concat(%seed, %seed)
%sizes = Shape(%y)
%length = Gather(%sizes, %first)
%partners = Random(%length, %seed, %counter) {{distribution=permutation, element=int64}}
%others = Gather(%y, %partners)
%error = Sub(%guess, %others)"""


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("Activate(%before) {activation=clip, beta=inf}", "Softmax(%before) {axis=0}", "affect each other"),
        (
            "%d_bias = Reduce(%d_guess, %first) {",
            "%d_bias = Reduce(%d_guess, %first) {reduction=product, ",
            "other than",
        ),
        (
            "Reduce(%d_guess, %first) {keep_dims=false}",
            "Gather(%d_guess, %first)",
            "by their place in the batch",
        ),
        (
            "%d_bias = Reduce",
            '%kept = AssignVariable(%error) {name="kept"}\n%d_bias = Reduce',
            "own examples",
        ),
        ("%d_guess = Mul(%error, %factor)", BY_PLACE, "places in the batch"),
        ("%error = Sub(%guess, %y)", REVERSED, "by their place in the batch"),
        ("%error = Sub(%guess, %y)", MIXED_UP, "by their place in the batch"),
        ("Add(%d_data, %decay)", "AllReduce(%d_data)", "several ranks already"),
    ],
)
def test_a_step_whose_updates_are_no_sums_over_the_batch_is_refused(graphmill, old, new, reason):
    prepare_mlp(graphmill, old, new)
    more = ["--step", "kept"] if "kept" in new else []
    assert reason in graphmill.error(*SHARED, *more)


def test_the_norm_of_rows_that_each_rank_merges_by_itself_is_refused(graphmill):
    # A lookup by the groups makes the Unique part of the forward pass, where it sees only its rank's batch.
    lookup = "%few = Gather(%table, %distinct)\n%vectors = Gather(%few, %groups)"
    text = steps.embedding(steps.inputs("words", "y"))
    distinct = text[text.index("%indices =") : text.index("%lengths =")]
    text = text.replace(distinct, "").replace("%vectors = Gather(%table, %words)", distinct + lookup)
    prepare(graphmill, text, "words", "y")
    assert "merged by their indices" in graphmill.error(*SHARED)
    linear = text.replace("Mul(%d_rows, %d_rows)", "Mul(%d_rows, %two)")
    prepare(graphmill, linear, "words", "y")
    train_on(graphmill, 2, *SHARED)
    check_against(graphmill, *FROM_FILE, "--batch", "8")


def test_a_refusal_is_printed_once(graphmill):
    prepare_mlp(graphmill)
    np.savez(graphmill.folder / "fed.npz", x=steps.ROWS["x"], y=steps.ROWS["y"])
    done = graphmill.on_ranks(2, *TRAIN, "--inputs", "fed.npz", "--steps", "1", "--data-parallel")
    assert done.returncode != 0
    assert done.stderr.count("the step takes no batch") == 1


def test_an_error_on_one_rank_ends_the_job(graphmill):
    prepare(graphmill, steps.embedding(steps.inputs("words", "y")))
    words = steps.ROWS["words"].copy()
    words[5] = 99
    np.savez(graphmill.folder / "rows.npz", words=words, y=steps.ROWS["y"])
    done = graphmill.on_ranks(2, *TRAIN, "--data", "rows.npz", "--batch", "4", "--data-parallel")
    assert done.returncode != 0
    assert "99" in done.stderr


def test_check_finite_keeps_the_result_and_finds_a_nan_on_another_rank(graphmill):
    prepare(graphmill, steps.embedding(steps.inputs("words", "y")), "words", "y")
    train_on(graphmill, 2, *SHARED, "--check-finite")
    check_against(graphmill, *FROM_FILE, "--batch", "8")
    y = steps.ROWS["y"].copy()
    y[5, 1] = np.nan
    np.savez(graphmill.folder / "rows.npz", words=steps.ROWS["words"], y=y)
    words = [*TRAIN, "--data", "rows.npz", "--batch", "4", "--data-parallel", "--check-finite"]
    done = graphmill.on_ranks(2, *words)
    assert done.returncode != 0
    assert "input 'y' holds NaN at [1, 1]" in done.stderr


def test_ranks_start_from_the_variables_of_rank_0_and_may_not_drift_apart(graphmill):
    own = "%rank = Rank()\n%own = Cast(%rank)\n"
    prepare_mlp(
        graphmill,
        "%bias_set = AssignVariable(%bias_first)",
        f"{own}%moved = Add(%bias_first, %own)\n%bias_set = AssignVariable(%moved)",
    )
    train_on(graphmill, 2, *SHARED)
    check_against(graphmill, *FROM_FILE, "--batch", "8")
    prepare_mlp(graphmill, "%decay = Mul(%hidden, %rate)", f"{own}%decay = Mul(%hidden, %own)")
    done = graphmill.on_ranks(2, *SHARED, "--save-checkpoint", "saved")
    assert done.returncode != 0
    assert "differs between ranks 0 and 1" in done.stderr
    assert not (graphmill.folder / "saved.index").exists()


def signal_last_rank_after_a_checkpoint(graphmill, number: int):
    """The job trains without end. Gives its status and its output."""
    words = [
        *SHARED,
        "--epochs",
        "100000000",
        "--save-checkpoint",
        "saved",
        "--checkpoint-every",
        "7",
        "--json",
    ]
    with graphmill.launch(2, *words) as job:
        deadline = time.monotonic() + 60
        while not (graphmill.folder / "saved.index").exists():
            assert job.poll() is None, job.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.01)
        ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(ranks[-1]), number)
        output, _ = job.communicate(timeout=60)
    return job.returncode, output


def saved_steps(graphmill) -> int:
    return graphmill.json(*SHARED, "--steps", "0", "--checkpoint", "saved")["total_steps"]


def test_a_killed_rank_ends_the_job_and_it_resumes_from_the_last_checkpoint(graphmill):
    prepare_mlp(graphmill)
    status, _ = signal_last_rank_after_a_checkpoint(graphmill, signal.SIGKILL)
    assert status != 0
    total = str(saved_steps(graphmill) + 9)
    done = train_on(graphmill, 2, *SHARED, "--steps", total, "--save-checkpoint", "saved", "--resume")
    assert json.loads(done.stdout)["steps"] == 9
    train = graphmill.on_ranks(2, *SHARED, "--steps", total, "-o", "unbroken.npz")
    assert train.returncode == 0, train.stderr
    with (
        np.load(graphmill.folder / "found.npz") as found,
        np.load(graphmill.folder / "unbroken.npz") as wanted,
    ):
        assert {name: found[name].tolist() for name in found} == {
            name: wanted[name].tolist() for name in wanted
        }


def test_a_signal_to_one_rank_stops_all_after_the_same_step(graphmill):
    prepare_mlp(graphmill)
    status, output = signal_last_rank_after_a_checkpoint(graphmill, signal.SIGTERM)
    assert status == 0
    report = json.loads(output)
    assert (report["stopped_by"], report["steps"]) == ("signal", saved_steps(graphmill))
