"""The bytes that a function saved, shared among the answers that made it differ."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult, Rollout, flipped
from compiler_rl.problems.regalloc.cost import Costs
from compiler_rl.storage.archive import Arrays


def credit(saved: float, differing: np.ndarray) -> np.ndarray:
    """For each step. Where no answer differs, a change in size is the outliner's doing."""
    return (saved * differing / max(differing.sum(), 1)).astype(np.float32)


class RecipeReward:
    """A rollout is held against plain clang, unless it varies its module's first one.

    A variation changes one answer of a function, and earns exactly what that saved. The answer that
    it replaced earns the opposite.
    """

    def assign(self, result: ModuleResult) -> list[Episode]:
        if not any(each.is_variation for each in result.rollouts):
            return [one for each in result.rollouts for one in _against_plain(each)]
        episodes = []
        for usual, *varied in zip(*(each.episodes for each in result.rollouts), strict=True):
            before, *after = (each.measurement.of(usual.context) for each in result.rollouts)
            differing = np.array([each.actions != usual.actions for each in varied])
            if varied[0].is_measured:
                saved = before - np.array(after)
                episodes += [usual, flipped(usual, differing.argmax(axis=1), saved)]
                continue
            earned = [
                credit(before - cost, own) for cost, own in zip(after, differing, strict=True)
            ]
            opposite = -np.sum(earned, axis=0) / np.maximum(differing.sum(axis=0), 1)
            rows = zip((usual, *varied), (opposite, *earned), (before, *after), strict=True)
            episodes += [
                dataclasses.replace(each, rewards=rewards.astype(np.float32), cost=cost)
                for each, rewards, cost in rows
            ]
        return episodes

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        pass


def _against_plain(rollout: Rollout[Costs]) -> Iterator[Episode]:
    for each in rollout.episodes:
        cost = rollout.measurement.of(each.context)
        saved = rollout.measurement.default[each.context] - cost
        yield dataclasses.replace(each, rewards=credit(saved, each.actions != 0), cost=cost)
