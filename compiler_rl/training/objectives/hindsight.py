"""Hindsight experience replay (Andrychowicz et al., 2017), with a cost as the goal."""

import dataclasses

import gin
import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.settings import require_between
from compiler_rl.training.learner import Setup
from compiler_rl.training.objectives.objective import Objective
from compiler_rl.training.replay.steps import Steps

_COST_RANGE = (0.25, 4.0)  # Of a goal.
_INPUT_GAIN = 3.0  # Makes the goal an input of about the features' size.


@gin.configurable(module="objectives", denylist=["setup"])
class Hindsight(Objective):
    """A step earns 0 if its episode's cost, relative to the default's, meets the goal; else -1.

    The policy plays, and is exported, with `goal` as a constant input. In replay, `relabelled` of
    the episodes get a cost that was achieved instead: half their own, which they met, and half
    another episode's, without which the critic would never see one action both meet and miss.
    """

    uses_problem_reward = False

    def __init__(self, setup: Setup, goal: float = 0.95, relabelled: float = 0.8) -> None:
        if setup.blueprint.action.is_discrete:
            raise InputError(
                f"Hindsight needs a continuous action, but {setup.blueprint.action.name} is "
                "discrete. Use it with --problem regalloc_priority."
            )
        require_between("Hindsight", *_COST_RANGE, goal=goal)
        require_between("Hindsight", 0, 1, relabelled=relabelled)
        self._goal, self._relabelled = np.float32(goal), relabelled
        self.constants = (float(_as_input(np.asarray(self._goal))),)

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        achieved = np.clip(steps.cost[steps.following == 0], *_COST_RANGE)
        draw = random.random(len(achieved))
        goals = np.where(draw < self._relabelled / 2, achieved, random.permutation(achieved))
        goals = np.where(draw < self._relabelled, goals, self._goal)
        numbers = steps.episode_numbers()
        return dataclasses.replace(
            steps,
            observation=np.column_stack([steps.observation, _as_input(goals)[numbers]]),
            reward=np.where(achieved <= goals, 0, -1).astype(np.float32)[numbers],
        )


def _as_input(cost: np.ndarray) -> np.ndarray:
    return (_INPUT_GAIN * np.log(cost)).astype(np.float32)
