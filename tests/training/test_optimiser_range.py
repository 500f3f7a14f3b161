import numpy as np

FTRL = """gmir 1
%zeros = Constant() {value=float32[2]{0, 0}}
%a = AssignVariable(%zeros) {name="w", type=float32[2]}
%b = AssignVariable(%zeros) {name="s", type=float32[2]}
%c = AssignVariable(%zeros) {name="l", type=float32[2]}
%gradient = Input() {type=float32[2]}
%rate = Constant() {value=float32[]{0.5}}
%none = Constant() {value=float32[]{0}}
%power = Constant() {value=float32[]{-0.5}}
%step = Optimise(%gradient, _, %rate, %none, %none, %none, %power) \
{rule=scaled_ftrl, variables=3, variables0="w", variables1="s", variables2="l"} after(%a, %b, %c)
%weights = ReadVariable() {name="w", type=float32[2]} after(%step)
Output(%weights) {name="weights"}
"""


def test_ftrl_leaves_a_weight_whose_gradient_is_too_small_to_square(graphmill):
    (graphmill.folder / "ftrl.gmir").write_text(FTRL)
    found = graphmill.run("ftrl.gmir", {"gradient": np.float32([1e-25, 2])})
    np.testing.assert_array_equal(found["weights"], [0, -0.5])
