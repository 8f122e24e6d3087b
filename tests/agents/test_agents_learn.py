"""Each agent finds the known best policy of a small problem, from an untrained network."""

import pytest

from tests import toy_problems
from tests.toy_problems import Columns, Threshold


@pytest.mark.parametrize(
    ("gin_file", "toy", "iterations", "limit"),
    [
        ("inlining/ppo.gin", Threshold(), 30, 0.06),
        ("inlining/dqn.gin", Threshold(), 30, 0.06),
        ("inlining/dqn.gin", Columns(), 30, 0.02),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, toy_problems.Toy) else None,
)
def test_agent_finds_the_best_policy(gin_file, toy, iterations, limit):
    learner = toy_problems.learner(toy, gin_file)
    assert toy.regret(learner.policy()) > 3 * limit
    toy_problems.train(learner, toy, iterations)
    assert toy.regret(learner.policy()) < limit
