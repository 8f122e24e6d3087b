"""The inlining reward: bytes of the linked program, credited per function.

A decision earns the bytes by which the functions that it answers for (see credit.py) came out
smaller than in the other rollouts, with mergeable functions at their share by the census.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from compiler_rl import progress
from compiler_rl.advisors.records import Decision
from compiler_rl.binary.size.linker import Cost
from compiler_rl.binary.size.placement import Placement
from compiler_rl.llvm.symbols import source_name
from compiler_rl.problems.episode import Episode, ModuleResult
from compiler_rl.problems.inlining import credit
from compiler_rl.problems.inlining.census import Census
from compiler_rl.problems.inlining.credit import Credit
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.storage.archive import Arrays


class LinkAwareReward:
    def __init__(
        self,
        placements: Mapping[tuple[str, str], Placement] | None = None,
        census: Census | None = None,
    ) -> None:
        """`placements` are by program and module. The others are as in the stand-in link."""
        self._placements = placements or {}
        self._census = census or Census()
        self._warned = False

    def preparation(self, program: str, module: str) -> Callable[[ModuleResult], ModuleResult]:
        """See `problems.problem.PreparedReward`."""
        return functools.partial(_with_credit, self._placements.get((program, module), Placement()))

    def assign(self, result: ModuleResult) -> list[Episode]:
        if result.prepared is None:
            result = self.preparation(result.program, result.name)(result)
        traced = result.prepared
        assert isinstance(traced, Credit)
        costs = traced.sizes.copy()
        held = (costs[:, traced.mergeable] > 0).mean(axis=0) >= 0.5
        costs[:, traced.mergeable] *= self._census.weigh(result.label, traced.keys, held)
        by_site = [np.bincount(traced.sites, c[traced.columns], len(traced.weights)) for c in costs]
        earnings = _savings(np.array(by_site), traced.reached) * traced.weights
        totals = costs.sum(axis=1)
        episodes = []
        for row, (rollout, steps) in enumerate(zip(result.rollouts, traced.steps, strict=True)):
            for episode in rollout.episodes:
                if steps is None:
                    self._warn_of_missing_names(result.label)
                    saved = _savings(totals, np.ones(len(totals), bool))[row]
                    rewards = np.full(len(episode), saved / len(episode), np.float32)
                else:
                    # A site's calls are sampled together, so they share what it earned.
                    calls = np.bincount(steps + 1)[steps + 1]
                    rewards = (np.append(earnings[row], 0)[steps] / calls).astype(np.float32)
                cost = float(totals[row])
                episodes.append(dataclasses.replace(episode, rewards=rewards, cost=cost))
        return episodes

    def state(self) -> Arrays:
        return self._census.state()

    def restore(self, state: Arrays) -> None:
        self._census.restore(state)

    def _warn_of_missing_names(self, module: str) -> None:
        if not self._warned:
            self._warned = True
            progress.say(
                f"Warning: the channel did not name the call sites of {module}. In such modules, "
                "all decisions share one reward, which teaches less. The plugin always has the "
                "names; run `compiler-rl setup`."
            )


def _with_credit(placement: Placement, result: ModuleResult) -> ModuleResult:
    """`result` with its credit in place of the decisions and objects that it is traced from."""
    measurements: list[Measurement] = [rollout.measurement for rollout in result.rollouts]
    known = set[str]().union(*(each.names for each in measurements))
    costs = [each.costs(placement, known) for each in measurements]
    decisions: list[Sequence[Decision]] = [each.decisions for each in measurements]
    if measurements[0].image:  # LTO renames static functions, and differently in each rollout.
        decisions, costs = list(map(_renamed, decisions)), list(map(_by_source_name, costs))
    traced = credit.trace(result.program, decisions, costs)
    rollouts = tuple(
        dataclasses.replace(each, measurement=Measurement(flash_bytes=each.measurement.flash_bytes))
        for each in result.rollouts
    )
    return dataclasses.replace(result, rollouts=rollouts, prepared=traced)


def _renamed(decisions: Sequence[Decision]) -> list[Decision]:
    plain = functools.cache(source_name)
    return [Decision(plain(each.caller), plain(each.callee), *each[2:]) for each in decisions]


def _by_source_name(costs: Mapping[str, Cost]) -> dict[str, Cost]:
    sizes = collections.defaultdict[str, float](float)
    for symbol, cost in costs.items():
        sizes[source_name(symbol)] += cost.size
    return {name: Cost(size) for name, size in sizes.items()}


def _savings(costs: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Each rollout's cost against the mean of the others, which its own decisions do not move."""
    count = reached.sum(axis=0)
    return ((costs * reached).sum(axis=0) - count * costs) * reached / np.maximum(count - 1, 1)
