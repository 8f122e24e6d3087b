"""Skill discovery (Eysenbach et al., 2019): one network that decides in several distinct ways."""

import dataclasses
from collections.abc import Mapping

import gin
import numpy as np

from compiler_rl.agents.mutual_information import Estimator
from compiler_rl.errors import InputError
from compiler_rl.settings import require_at_least, require_between
from compiler_rl.storage import archive
from compiler_rl.training.learner import Setup
from compiler_rl.training.objectives.objective import Objective
from compiler_rl.training.replay.steps import Steps, decision_size
from compiler_rl.training.research.bonuses import Influence, batches


@gin.configurable(module="objectives", denylist=["setup"])
class Skills(Objective):
    """The network is told one of `count` skills, and a module's rollouts play different ones.

    The reward has three terms: log q(skill | observation, action) - log p(skill), where q is a
    discriminator; the problem's reward over its root mean square; and the bonus `Influence`.
    SAC adds entropy as a fourth, and its temperature is that term's weight.
    """

    uses_problem_reward = False  # Every step tells of its skill, also one that earned nothing.

    def __init__(
        self,
        setup: Setup,
        count: int = 4,
        skill_weight: float = 1.0,
        task_weight: float = 0.0,
        information_weight: float = 0.0,
    ) -> None:
        self._action = action = setup.blueprint.action
        if action.mask:
            raise InputError(
                f"Skills cannot choose among the columns of {action.name}. Use them for inlining "
                "or regalloc_priority."
            )
        require_at_least("Skills", 2, count=count)
        require_between(
            "Skills",
            0,
            skill_weight=skill_weight,
            task_weight=task_weight,
            information_weight=information_weight,
        )
        self._skill_weight, self._task_weight = skill_weight, task_weight
        self._information_weight = information_weight
        self._inputs = np.eye(count, dtype=np.float32)
        self.models = {str(skill): tuple(row) for skill, row in enumerate(self._inputs.tolist())}
        self.constants = self.models["0"]
        size = decision_size(action, setup.blueprint.normaliser.shape)
        likelihood = dataclasses.replace(setup.mutual_information, bound="likelihood")
        self._discriminator = Estimator(likelihood, size, count, discrete=True, seed=setup.seed)
        self._influence = Influence(setup)

    def choose(self, rollouts: int, random: np.random.Generator) -> np.ndarray:
        return np.resize(random.permutation(len(self.models)), rollouts)

    def update(
        self, steps: Steps, demonstrations: Steps | None, random: np.random.Generator
    ) -> Mapping[str, float]:
        for index in batches(len(steps), random):
            self._discriminator.train(*self._pairs(steps[index]), random)
        told = self._discriminator.pointwise(*self._pairs(steps), random)
        return {"skill_information": float(told.mean())}

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        (told,) = self._discriminator.pointwise(*self._pairs(steps), random)
        reward = self._skill_weight * told + self._task_weight * steps.reward / steps.reward_scale()
        if self._information_weight:
            reward += self._information_weight * self._influence.rewards(steps, random)
        observation = np.hstack([steps.observation, self._inputs[steps.tag]])
        return dataclasses.replace(steps, observation=observation, reward=reward.astype(np.float32))

    def state(self) -> archive.Arrays:
        return {
            **archive.nest("discriminator", self._discriminator.state()),
            **archive.nest("influence", self._influence.state()),
        }

    def restore(self, state: archive.Arrays) -> None:
        self._discriminator.restore(archive.unnest("discriminator", state))
        self._influence.restore(archive.unnest("influence", state))

    def _pairs(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        return steps.decisions(self._action)[None], self._inputs[steps.tag][None]
