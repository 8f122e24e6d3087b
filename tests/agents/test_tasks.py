"""One agent for several tasks, and how it divides its time among them."""

import dataclasses

import numpy as np
import pytest

from compiler_rl.errors import InputError
from compiler_rl.training.research.tasks import LearningProgress
from tests import toy_problems
from tests.toy_problems import BRISK, Line

TASKS = "regalloc_priority/tasks.gin"


class Opposed(Line):
    """`size` wants 0.6 with the sign of x, `stack` the opposite, and nothing moves `static`."""

    length = 1
    modules = 32

    def blueprint(self):
        return dataclasses.replace(super().blueprint(), metadata={"objective": "size,stack,static"})

    def best(self, observations):
        return 0.6 * np.sign(observations["x"].ravel())

    def reward(self, episodes):
        return [
            dataclasses.replace(e, achieved=self._achieved(e), rewards=np.ones(1)) for e in episodes
        ]

    def _achieved(self, episode):
        misses = (self.costs(episode.observations, sign * episode.actions) for sign in (1, -1))
        # All misses up to 0.1 meet the goal of 0.99 and earn the same, so rounding decides where
        # among them a policy ends. That range has to lie well inside the test's bound.
        return (*(0.98 + 0.1 * miss.item() for miss in misses), 1.0)


def test_one_network_solves_opposed_tasks_and_spends_least_on_the_hopeless_one():
    toy = Opposed()
    bindings = ("OffPolicy.replay_ratio = 32", "DeterministicAgentConfig.noise = 0.3")
    learner = toy_problems.learner(toy, TASKS, *BRISK, *bindings)
    statistics = toy_problems.train(learner, toy, 60)

    observations = toy.observe(np.random.default_rng(0), 500)
    for task, sign in (("size", 1), ("stack", -1)):
        actions = learner.policy().select(task).decide(observations)
        # A network that ignored its task would miss one of them by at least 0.6.
        assert toy.costs(observations, sign * actions).mean() < 0.2
    assert statistics["share_static"] == pytest.approx(0.4 / 3)

    resumed = toy_problems.learner(toy, TASKS, *BRISK)
    resumed.restore(learner.state())
    tags = [[each.plays(seed)[0].tag for seed in range(100)] for each in (learner, resumed)]
    assert tags[0] == tags[1] and tags[0].count(2) < 25


@pytest.mark.parametrize(
    ("random_share", "expected"),
    [(0, [2 / 3, 1 / 3, 0]), (0.3, [17 / 30, 1 / 3, 0.1]), (1, [1 / 3] * 3)],
)
def test_tasks_are_drawn_by_absolute_progress(random_share, expected):
    progress = LearningProgress(3, 4, random_share)
    assert progress.chances() == pytest.approx([1 / 3] * 3)
    learned, forgotten, mastered = (1, 0, 0, 1, 1), (1, 1, 1, 0), (0, 0, 1, 1, 1, 1)
    for task, outcomes in enumerate((learned, forgotten, mastered)):
        for outcome in outcomes:
            progress.record(task, outcome)

    assert progress.chances() == pytest.approx(expected)


def test_a_problem_without_objectives_is_refused():
    with pytest.raises(InputError, match="Add --objective"):
        toy_problems.learner(Line(), TASKS)
