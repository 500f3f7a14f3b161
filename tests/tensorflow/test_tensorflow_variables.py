"""When reference and resource variables are read, and how their updates combine."""

import pytest
from text_graphs import constant, fetch, node, placeholder, results, save

REFERENCE = [node("v", "VariableV2", dtype="FLOAT", shape=[]), node("init", "Assign", "v", "ten")]
RESOURCE = [node("v", "VarHandleOp", dtype="FLOAT", shape=[]), node("init", "AssignVariableOp", "v", "ten")]
KINDS = pytest.mark.parametrize(
    ("variable", "add", "read"),
    [(REFERENCE, "AssignAdd", "Identity"), (RESOURCE, "AssignAddVariableOp", "ReadVariableOp")],
    ids=["reference", "resource"],
)


def save_with_constants(graphmill, *nodes: str) -> str:
    return save(graphmill, constant("one", 1.0), constant("ten", 10.0), *nodes)


def after_init(graphmill, nodes: list[str], *names: str, feeds=None) -> list:
    model = save_with_constants(graphmill, *nodes)
    return list(results(graphmill, model, feeds or {}, "--init", "init", *fetch(*names)).values())


@KINDS
def test_unordered_updates_are_all_applied_and_unordered_reads_go_first(graphmill, variable, add, read):
    nodes = [
        *variable,
        node("first", add, "v", "one"),
        node("second", add, "v", "ten"),
        node("after", read, "v", "^first", "^second"),
        node("before", read, "v"),
    ]
    assert after_init(graphmill, nodes, "after", "before", "v") == [21, 10, 10]


@KINDS
def test_an_update_runs_only_in_the_branch_that_is_taken(graphmill, variable, add, read):
    nodes = [
        *variable,
        placeholder("p", dtype="BOOL"),
        node("switch", "RefSwitch" if variable is REFERENCE else "Switch", "v", "p"),
        node("update", add, "switch:1", "one"),
        constant("updated", 1.0, "^update"),
        node("kept", read, "switch"),
        node("merge", "Merge", "updated", "kept"),
        node("after", read, "v", "^merge"),
    ]
    assert after_init(graphmill, nodes, "after", feeds={"p": True}) == [11]
    assert after_init(graphmill, nodes, "after", feeds={"p": False}) == [10]


@KINDS
@pytest.mark.parametrize("mode", [[], ["--reference"]])
def test_reading_an_uninitialised_variable_names_it(graphmill, variable, add, read, mode):
    model = save_with_constants(graphmill, *variable, node("y", read, "v"))
    assert "variable 'v' is uninitialised" in graphmill.error("run", model, *fetch("y"), *mode)


@KINDS
def test_a_fed_variable_can_be_read_but_not_updated(graphmill, variable, add, read):
    nodes = [*variable, node("y", read, "v"), node("update", add, "v", "one"), constant("z", 0, "^update")]
    model = save_with_constants(graphmill, *nodes)
    assert results(graphmill, model, {"v": 4.0}, *fetch("y")) == {"y": 4}
    assert "node 'update'" in graphmill.error("run", model, *graphmill.feed({"v": 4.0}), *fetch("z"))


def test_a_reference_is_read_after_its_consumers_other_inputs(graphmill):
    nodes = [
        *REFERENCE,
        node("update", "AssignAdd", "v", "one"),
        node("zero", "ZerosLike", "update"),
        node("y", "AddV2", "v", "zero"),
    ]
    assert after_init(graphmill, nodes, "y") == [11]


def test_a_resource_read_is_a_snapshot(graphmill):
    nodes = [
        *RESOURCE,
        node("old", "ReadVariableOp", "v"),
        node("update", "AssignAddVariableOp", "v", "one", "^old"),
        node("y", "Neg", "old", "^update"),
    ]
    assert after_init(graphmill, nodes, "y") == [-10]


def test_an_assignment_gives_the_reference_again(graphmill):
    nodes = [*REFERENCE, node("first", "AssignAdd", "v", "one"), node("second", "AssignSub", "first", "ten")]
    assert after_init(graphmill, nodes, "second") == [1]


def test_a_variable_is_initialised_once_it_is_assigned(graphmill):
    nodes = [node("before", "VarIsInitializedOp", "v"), node("after", "VarIsInitializedOp", "v", "^init")]
    model = save_with_constants(graphmill, *RESOURCE, *nodes)
    assert results(graphmill, model, {}, *fetch("after", "before")) == {"after": True, "before": False}


def test_a_counter_stops_at_its_limit(graphmill):
    nodes = [
        node("v", "VariableV2", dtype="INT32", shape=[]),
        constant("start", 4),
        node("init", "Assign", "v", "start"),
        node("first", "CountUpTo", "v", limit=5),
        node("second", "CountUpTo", "v", "^first", limit=5),
    ]
    assert after_init(graphmill, nodes, "first") == [4]
    model = save(graphmill, *nodes)
    assert "node 'second'" in graphmill.error("run", model, "--init", "init", *fetch("second"))


def test_a_choice_between_variables_is_refused(graphmill):
    other = node("w", "VarHandleOp", dtype="FLOAT", shape=[])
    nodes = [*RESOURCE, other, node("either", "Merge", "v", "w"), node("y", "ReadVariableOp", "either")]
    assert "node 'either'" in graphmill.error("run", save_with_constants(graphmill, *nodes), *fetch("y"))
