"""Inputs that tests/conformance/record_corners.py saw TensorFlow reject, with sizes that are open."""

from pathlib import Path

import pytest

MODEL = Path(__file__).parent / "files" / "rejections.pb"
REASONS = {
    "range_of_integers": "leads away from the limit",
    "range_of_floats": "leads away from the limit",
    "range_to_a_size": "leads away from the limit",
    "reflection": "shorter than its axis",
    "select_choices": "must have one shape",
    "select_condition": "the condition must have the shape",
    "select_rows": "the condition must have the shape",
    "add_n": "must have one shape",
    "clip": "a bound must be a scalar",
    "bias": "a bias for each channel",
    "assign_add": "the variable's shape",
    "sparse_out_of_order": "must be in order",
    "sparse_repeated": "none may be repeated",
    "bincount": "a weight for each value",
    "repeated_axis": "listed twice",
    "rfft": "too short",
    "irfft": "too short",
    "pool_padding": "less than the window's size",
    "unwritten_element": "nothing has been written",
    "table_without_keys": "is given no keys",
}


@pytest.mark.parametrize("name", REASONS)
def test_what_tensorflow_rejects_gets_no_answer(graphmill, name):
    for declared in ("rank", "nothing"):
        words = ["run", MODEL, "--inputs", MODEL.with_suffix(".feeds.npz"), "--fetch", f"{name}/{declared}"]
        for mode in ([], ["--reference"]):
            assert REASONS[name] in graphmill.error(*words, *mode)
