"""Adding an exploration bonus to the rewards of another learner."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import gin
import numpy as np

from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.settings import require_between
from compiler_rl.storage import archive
from compiler_rl.training.learner import Learner, Setup
from compiler_rl.training.learners.on_policy import OnPolicy
from compiler_rl.training.replay.steps import Steps
from compiler_rl.training.research.bonuses import Bonus, Novelty

_LIMIT = 5.0  # In standard deviations.


@gin.configurable(module="learners", denylist=["setup"])
class WithBonus:
    """A bonus's deviation is `weight` times the root mean square of the same batch's rewards."""

    def __init__(
        self,
        setup: Setup,
        learner: Callable[[Setup], Learner] = OnPolicy,
        bonus: Callable[[Setup], Bonus] = Novelty,
        weight: float = 0.1,
    ) -> None:
        require_between("WithBonus", 0, weight=weight)
        self._learner, self._bonus = learner(setup), bonus(setup)
        self._seed, self._weight = setup.seed, weight
        self._batches = 0
        self._scale = 1.0  # Of the latest rewards that were not all 0.
        self.name = f"{self._learner.name} + {type(self._bonus).__name__}"

    def policy(self) -> PortablePolicy:
        return self._learner.policy()

    def start_from(self, policy: PortablePolicy) -> None:
        self._learner.start_from(policy)

    def plays(self, seed: int) -> Sequence[Play]:
        return self._learner.plays(seed)

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        if not episodes:
            return self._learner.update(episodes)
        steps = Steps.join([Steps.of(episode, self.policy()) for episode in episodes])
        raw = self._bonus.rewards(steps, np.random.default_rng([self._seed, self._batches, 1]))
        self._batches += 1
        self._scale = float(np.sqrt(np.mean(np.square(steps.reward)))) or self._scale
        standard = np.clip((raw - raw.mean()) / (raw.std() or 1), -_LIMIT, _LIMIT)
        rewards = (steps.reward + self._weight * self._scale * standard).astype(np.float32)
        parts = np.split(rewards, np.cumsum([len(episode) for episode in episodes])[:-1])
        statistics = self._learner.update(
            [dataclasses.replace(e, rewards=part) for e, part in zip(episodes, parts, strict=True)]
        )
        return {**statistics, "bonus": float(raw.mean())} if statistics else {}

    def state(self) -> archive.Arrays:
        return {
            "batches": np.array(self._batches),
            "scale": np.array(self._scale),
            **archive.nest("learner", self._learner.state()),
            **archive.nest("bonus", self._bonus.state()),
        }

    def restore(self, state: archive.Arrays) -> None:
        self._batches, self._scale = int(state["batches"]), float(state["scale"])
        self._learner.restore(archive.unnest("learner", state))
        self._bonus.restore(archive.unnest("bonus", state))
