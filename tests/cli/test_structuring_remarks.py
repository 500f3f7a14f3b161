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
