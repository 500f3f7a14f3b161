"""A graph that cannot be structured still runs, and explain says why."""

import numpy as np

TWO_PREDICATES = """gmir 1
%p = Input() {type=bool[]}
%q = Not(%p)
%p_no, %p_yes = Switch(%p, %p)
%q_no, %q_yes = Switch(%p, %q)
%joined, %side = Merge(%p_yes, %q_yes)
Output(%side) {name="side"}
"""


def test_explain_names_the_node_at_which_structuring_declined(graphmill):
    (graphmill.folder / "model.gmir").write_text(TWO_PREDICATES)
    explanation = graphmill.json("explain", "model.gmir")
    remarks = {report["name"]: report["remarks"] for report in explanation["passes"]}
    [remark] = remarks["structure-control-flow"]
    assert "node 'joined' (Merge) has inputs that are not the two sides of one predicate" in remark
    assert explanation["interpreted_nodes"] > 0
    assert graphmill.run("model.gmir", {"p": np.array(False)})["side"] == 1


def test_only_the_region_without_structure_is_interpreted(graphmill):
    layers = """%x = Input() {type=float32[4, 8]}
%weights = Input() {type=float32[8, 8]}
%sums = MatMul(%x, %weights)
%no, %yes = Switch(%sums, %p)
%other_no, %other_yes = Switch(%sums, %q)
%chosen, %position = Merge(%yes, %other_yes)
%y = MatMul(%chosen, %weights)
Output(%y) {name="y"}
"""
    (graphmill.folder / "model.gmir").write_text(TWO_PREDICATES + layers)
    explanation = graphmill.json("explain", "model.gmir")
    assert explanation["interpreted_nodes"] == 6
    engines = [step["engine"] for step in explanation["steps"] if step["op"] in ("MatMul", "Dense")]
    assert engines == ["vector", "vector"]
