"""The allocation reward: how much cheaper a function came out than in the other rollouts."""

import collections
import dataclasses

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult
from compiler_rl.storage.archive import Arrays


@dataclasses.dataclass(frozen=True)
class FunctionReward:
    """Differences are of logarithms, because the score is a geometric mean.

    Every step of a function gets the same reward, so the noise in its gradient grows with their
    number, to the power of `noise_growth`. Dividing by that keeps a few huge functions from
    drowning all others.
    """

    noise_growth: float

    def assign(self, result: ModuleResult) -> list[Episode]:
        # Averaged over the rollouts, so that no rollout gains by making fewer decisions.
        steps = collections.Counter[str]()
        for rollout in result.rollouts:
            steps.update({episode.context: len(episode) for episode in rollout.episodes})
        recorded = sum(bool(rollout.episodes) for rollout in result.rollouts)
        episodes = []
        for row, rollout in enumerate(result.rollouts):
            for episode in rollout.episodes:
                ratios = [each.measurement.ratio(episode.context) for each in result.rollouts]
                own = ratios.pop(row)
                # Equal costs must give exactly 0. A lone rollout is held against the default.
                saving = np.log(np.array(ratios or [1.0]) / own).mean()
                share = saving / (steps[episode.context] / recorded) ** self.noise_growth
                rewards = np.full(len(episode), share, np.float32)
                episodes.append(dataclasses.replace(episode, rewards=rewards, cost=own))
        return episodes

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
