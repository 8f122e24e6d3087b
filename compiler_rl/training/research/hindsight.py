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
        check(self, setup, goal, relabelled)
        self._goal, self._relabelled = np.float32(goal), relabelled
        self.constants = (float(_as_input(np.asarray(self._goal))),)

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        achieved = steps.cost[steps.following == 0, None]
        tasks = np.zeros(len(achieved), int)
        goals, rewards = relabel(achieved, tasks, self._goal, self._relabelled, random)
        numbers = steps.episode_numbers()
        observation = np.column_stack([steps.observation, _as_input(goals)[numbers]])
        return dataclasses.replace(steps, observation=observation, reward=rewards[numbers])


def check(objective: Objective, setup: Setup, goal: float, relabelled: float) -> None:
    name, action = type(objective).__name__, setup.blueprint.action
    if action.is_discrete:
        raise InputError(
            f"{name} needs a continuous action, but {action.name} is discrete. "
            "Use it with --problem regalloc_priority."
        )
    require_between(name, *_COST_RANGE, goal=goal)
    require_between(name, 0, 1, relabelled=relabelled)


def relabel(
    achieved: np.ndarray,
    tasks: np.ndarray,
    goal: np.float32,
    share: float,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A goal and a reward for each episode, at its task. `achieved` is [episodes, tasks]."""
    achieved, count = np.clip(achieved, *_COST_RANGE), len(achieved)
    draw = random.random(count)
    own, other = achieved[np.arange(count), tasks], achieved[random.permutation(count), tasks]
    goals = np.where(draw < share / 2, own, np.where(draw < share, other, goal))
    return goals, np.where(own <= goals, 0, -1).astype(np.float32)


def _as_input(cost: np.ndarray) -> np.ndarray:
    return (_INPUT_GAIN * np.log(cost)).astype(np.float32)
