"""The bytes that a function saved, shared among the answers that made it differ."""

import dataclasses

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult
from compiler_rl.storage.archive import Arrays


def credit(saved: float, differing: np.ndarray) -> np.ndarray:
    """For each step. Where no answer differs, a change in size is the outliner's doing."""
    return (saved * differing / max(differing.sum(), 1)).astype(np.float32)


class RecipeReward:
    """A variation is held against its module's first rollout, and any other against plain clang."""

    def assign(self, result: ModuleResult) -> list[Episode]:
        first, episodes = result.rollouts[0], []
        usual = {each.context: each.actions for each in first.episodes}
        is_varied = any(each.is_variation for each in result.rollouts)
        for rollout in result.rollouts:
            costs = rollout.measurement
            for episode in rollout.episodes:
                name = episode.context
                if is_varied:
                    saved = first.measurement.of(name) - costs.of(name)
                    rewards = credit(saved, episode.actions != usual[name])
                else:
                    rewards = credit(costs.default[name] - costs.of(name), episode.actions != 0)
                episodes.append(dataclasses.replace(episode, rewards=rewards, cost=costs.of(name)))
        return episodes

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass
