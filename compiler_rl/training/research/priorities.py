"""Replay by episode: two kinds of `replay.priority.Priority`."""

import gin
import numpy as np

from compiler_rl.storage.archive import Arrays
from compiler_rl.training.learner import Setup
from compiler_rl.training.replay.steps import Steps
from compiler_rl.training.research.bonuses import Influence


@gin.configurable(module="priorities", denylist=["setup"])
class Energy:
    """The total change in the achieved goal (Zhao and Tresp, 2018).

    An allocation starts from the default's costs, and ends at those that it achieved. In inlining,
    each step's credit is the change that it made.
    """

    def __init__(self, setup: Setup) -> None:
        pass

    def scores(self, steps: Steps, random: np.random.Generator) -> np.ndarray:
        if steps.achieved.size:
            return np.abs(np.log(steps.achieved[steps.following == 0])).sum(axis=1)
        return np.bincount(steps.episode_numbers(), np.abs(steps.reward))

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass


@gin.configurable(module="priorities", denylist=["setup"])
class Information:
    """How much an episode's actions show in the observations that follow them, on average."""

    def __init__(self, setup: Setup) -> None:
        self._influence = Influence(setup)

    def scores(self, steps: Steps, random: np.random.Generator) -> np.ndarray:
        numbers = steps.episode_numbers()
        return np.bincount(numbers, self._influence.rewards(steps, random)) / np.bincount(numbers)

    def state(self) -> Arrays:
        return self._influence.state()

    def restore(self, state: Arrays) -> None:
        self._influence.restore(state)
