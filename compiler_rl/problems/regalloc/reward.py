"""The allocation reward: how much cheaper a function came out than in the other rollouts."""

import collections
import dataclasses
import math
import statistics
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
    drowning all others. With several objectives, the reward is the mean over them.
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
                function = episode.context
                achieved = tuple(each.ratio(function) for each in rollout.measurement.values())
                savings = (
                    self._saving(result, row, each, function) for each in rollout.measurement
                )
                share = (
                    statistics.fmean(savings) / (steps[function] / recorded) ** self.noise_growth
                )
                episodes.append(
                    dataclasses.replace(
                        episode,
                        rewards=np.full(len(episode), share, np.float32),
                        cost=statistics.fmean(achieved),
                        achieved=achieved,
                    )
                )
        return episodes

    def _saving(self, result: ModuleResult, row: int, objective: str, function: str) -> float:
        """Equal costs give exactly 0. A lone rollout is held against the default."""
        others: list[Costs] = [each.measurement[objective] for each in result.rollouts]
        own = others.pop(row)
        if function in own.unknown:
            return 0.0
        others = [each for each in others if function not in each.unknown]
        others = others or [Costs(own.default, own.default)]
        if self.units is None:
            return statistics.fmean(
                math.log(c.ratio(function) / own.ratio(function)) for c in others
            )
        saved = statistics.fmean(each.of(function) - own.of(function) for each in others)
        return saved / self.units[result.program]

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
