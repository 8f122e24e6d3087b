"""The allocation reward: how much cheaper a function came out than in the other rollouts."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult
from compiler_rl.problems.regalloc.cost import Costs
from compiler_rl.storage.archive import Arrays


@dataclasses.dataclass(frozen=True)
class FunctionReward:
    """Without `units`, differences are of logarithms, because the score is a geometric mean.

    Every step of a function gets the same reward, so the noise in its gradient grows with their
    number, to the power of `noise_growth`. Dividing by that keeps a few huge functions from
    drowning all others.
    """

    noise_growth: float
    units: Mapping[str, float] | None = None  # By program, the saving that earns a reward of 1.

    def assign(self, result: ModuleResult) -> list[Episode]:
        # Averaged over the rollouts, so that no rollout gains by making fewer decisions.
        steps = collections.Counter[str]()
        for rollout in result.rollouts:
            steps.update({episode.context: len(episode) for episode in rollout.episodes})
        recorded = sum(bool(rollout.episodes) for rollout in result.rollouts)
        episodes = []
        for row, rollout in enumerate(result.rollouts):
            for episode in rollout.episodes:
                own = rollout.measurement.ratio(episode.context)
                saving = self._saving(result, row, episode.context)
                share = saving / (steps[episode.context] / recorded) ** self.noise_growth
                rewards = np.full(len(episode), share, np.float32)
                episodes.append(dataclasses.replace(episode, rewards=rewards, cost=own))
        return episodes

    def _saving(self, result: ModuleResult, row: int, function: str) -> float:
        """Equal costs give exactly 0. A lone rollout is held against the default."""
        others: list[Costs] = [each.measurement for each in result.rollouts]
        own = others.pop(row)
        others = others or [Costs(own.default, own.default)]
        if self.units is None:
            return float(
                np.log([each.ratio(function) / own.ratio(function) for each in others]).mean()
            )
        saved = np.mean([each.of(function) - own.of(function) for each in others])
        return float(saved) / self.units[result.program]

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
