"""Names and strings from a model cannot command the terminal."""

import numpy as np
import pytest
from onnx import helper
from sample_models import identity, make_model

CONTROLS = "\x1b\x9b\x85\u202e\u2066\u200f\u2028"
NAME = f"é{CONTROLS}名"
ESCAPED = r"é\x1b\u009b\u0085\u202e\u2066\u200f\u2028名"


def model():
    nodes = [helper.make_node("Relu", [NAME], [f"{NAME}y"], name=NAME)]
    return make_model(nodes, {NAME: [NAME]}, [f"{NAME}y"])


@pytest.mark.parametrize("json", [[], ["--json"]])
@pytest.mark.parametrize("words", ["inspect", "explain", "opt", "verify", "bench --runs 1 --profile", "run"])
def test_no_verb_prints_a_control_character(graphmill, words, json):
    done = graphmill.call(*words.split()[:1], model(), *words.split()[1:], *json)
    assert done.returncode == (words == "run")
    assert not set(done.stdout + done.stderr) & set(CONTROLS)


def test_letters_stay_and_the_rest_is_escaped(graphmill):
    assert ESCAPED in graphmill.text("inspect", model())
    assert ESCAPED in graphmill.error("run", model())
    assert graphmill.json("inspect", model())["inputs"][0]["name"] == NAME


def test_the_text_form_reads_its_escapes_back(graphmill):
    (graphmill.folder / "model.gmir").write_text(graphmill.text("opt", model(), "--passes="))
    assert graphmill.json("inspect", "model.gmir")["inputs"][0]["name"] == NAME


def test_a_byte_that_is_not_utf8_is_escaped(graphmill):
    flags = graphmill.feed({"x": np.array([b"a\x9b31m"])})
    assert r'"a\23331m"' in graphmill.text("run", identity(object), *flags)
