"""The allocation reward: how much cheaper a function came out than in the other rollouts."""

import dataclasses

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult
from compiler_rl.storage.archive import Arrays


class FunctionReward:
    """Differences are of logarithms, because the score is a geometric mean."""

    def assign(self, result: ModuleResult) -> list[Episode]:
        episodes = []
        for row, rollout in enumerate(result.rollouts):
            for episode in rollout.episodes:
                ratios = [each.measurement.ratio(episode.context) for each in result.rollouts]
                own = ratios.pop(row)
                # Equal costs must give exactly 0. A lone rollout is held against the default.
                saving = np.log(np.array(ratios or [1.0]) / own).mean()
                rewards = np.full(len(episode), saving, np.float32)
                episodes.append(dataclasses.replace(episode, rewards=rewards, cost=own))
        return episodes

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
