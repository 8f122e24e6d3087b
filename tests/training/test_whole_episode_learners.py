"""Evolution strategies and BC-Max know only an episode's cost, and still find the best policy."""

import pytest

from tests import toy_problems


@pytest.mark.parametrize(("name", "iterations"), [("es", 150), ("bc_max", 40)])
def test_it_learns_from_costs_alone(name, iterations):
    toy = toy_problems.Costed()
    learner = toy_problems.learner(toy, f"inlining/{name}.gin", "BCMax.steps=10")
    assert toy.regret(learner.policy()) > 0.25

    toy_problems.train(learner, toy, iterations)

    assert toy.regret(learner.policy()) < 0.15
