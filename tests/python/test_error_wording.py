"""An error names an option as its caller spells it."""

import pytest

import graphmill as gm

# The variable's name looks like a flag, and must stay as it is.
UNSET = 'gmir 1\n%v = ReadVariable() {name="--init", type=float32[]}\nOutput(%v) {name="v"}\n'


def test_python_and_the_command_each_get_their_own_spelling(graphmill):
    model = graphmill.folder / "unset.gmir"
    model.write_text(UNSET)
    start = "variable '--init' is uninitialised; give it a value with "
    assert start + "--checkpoint or --init" in graphmill.error("run", model)
    with pytest.raises(gm.Error, match=rf"\(ReadVariable\): {start}`checkpoint` or `init`$"):
        gm.load(model).run({})


def test_an_error_that_quotes_another_is_spelt_so_throughout(tmp_path):
    model = tmp_path / "unset.gmir"
    model.write_text(UNSET + '%x = Input() {type=float32[n]}\nOutput(%x) {name="x"}\n')
    with pytest.raises(gm.Error, match=r"`checkpoint` or `init` \(with made-up .* `shape` or `feeds`\)$"):
        gm.explain(model, profile=True)
