"""The plain objective, and the base of the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from compiler_rl.problems.episode import Episode
from compiler_rl.storage.archive import Arrays
from compiler_rl.training.learner import Setup
from compiler_rl.training.replay.steps import Steps


class Objective:
    """The problem's own reward. A subclass gives the stored steps another at every update."""

    constants: tuple[float, ...] = ()  # The further inputs that the policy plays with.
    models: Mapping[str, tuple[float, ...]] = {}  # If it plays with several, those of each.
    uses_problem_reward = True  # To tell which steps are worth keeping, at least.
    uses_demonstrations = False

    def __init__(self, setup: Setup) -> None:
        pass

    def choose(self, rollouts: int, random: np.random.Generator) -> np.ndarray:
        """For each of a module's rollouts, the number of its model. Its episodes get that tag."""
        return np.zeros(rollouts, int)

    def observe(self, episodes: Sequence[Episode]) -> None:
        """Sees every new episode, also those that are not stored."""

    def update(
        self, steps: Steps, demonstrations: Steps | None, random: np.random.Generator
    ) -> Mapping[str, float]:
        """Learns from the replay buffer's `steps`; returns statistics."""
        return {}

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        """`steps` with the rewards to train on, and with a value for each constant."""
        return steps

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
