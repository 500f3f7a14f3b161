"""Random nests agree three ways: TensorFlow, the token interpreter and the structured program."""

import pytest
from random_nests import Nest

NESTS_IN_A_GRAPH = 4


@pytest.mark.parametrize("functional", [False, True], ids=["frames", "functional"])
@pytest.mark.parametrize("first_seed", range(0, 24, NESTS_IN_A_GRAPH))
def test_random_nests_agree_and_are_structured(cases, functional, first_seed):
    for seed in range(first_seed, first_seed + NESTS_IN_A_GRAPH):
        cases.add(f"nest {seed}", Nest(seed, functional, cases.feed).outputs(depth=3))
    cases.check()
    explanation = cases.graphmill.json("explain", *cases.arguments(cases.outputs))
    assert explanation["interpreted_nodes"] == 0, explanation["passes"]
