"""The inlining reward: bytes of the linked program, credited per function.

Only a call site that the module's rollouts decided differently earns anything. It answers for

- its caller, and whatever the caller was inlined into: its *hosts*;
- its callee, if only some rollouts kept a copy, and then also for the hosts of the callee's other
  sites, since they can only be rid of that copy together.

It earns the bytes by which those came out smaller than in the other rollouts, with mergeable
functions at the share that the census gives them. Other sites move the same functions, and each of
them adds noise, so the bytes are divided by their number: an inverse-variance weight.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult, Rollout
from compiler_rl.problems.inlining.census import Census
from compiler_rl.problems.inlining.credit import Hosts, Measurement
from compiler_rl.storage.archive import Arrays

_Site = tuple[str, str]  # (caller, callee)


class LinkAwareReward:
    def __init__(self) -> None:
        self._census = Census()

    def assign(self, result: ModuleResult) -> list[Episode]:
        rollouts = result.rollouts
        measurements: list[Measurement] = [rollout.measurement for rollout in rollouts]
        names = dict.fromkeys(name for each in measurements for name in each.functions)
        columns = {name: column for column, name in enumerate(names)}
        costs = self._linked_bytes(result, columns)
        earnings = _earnings(rollouts, columns, costs)
        totals = costs.sum(axis=1)
        episodes = []
        for row, rollout in enumerate(rollouts):
            for episode in rollout.episodes:
                if sites := rollout.measurement.credit.sites:
                    rewards = [earnings[site][row] if site in earnings else 0 for site in sites]
                else:  # Without names, every decision shares in the module's result.
                    rewards = [_savings(totals)[row] / len(episode)] * len(episode)
                episodes.append(
                    dataclasses.replace(
                        episode, rewards=np.array(rewards, np.float32), cost=float(totals[row])
                    )
                )
        return episodes

    def state(self) -> Arrays:
        return self._census.state()

    def restore(self, state: Arrays) -> None:
        self._census.restore(state)

    def _linked_bytes(self, result: ModuleResult, columns: dict[str, int]) -> np.ndarray:
        """[rollouts, functions]: what each function adds to the linked program."""
        sizes = np.zeros((len(result.rollouts), len(columns)))
        mergeable = {}
        for row, rollout in enumerate(result.rollouts):
            for name, function in rollout.measurement.functions.items():
                sizes[row, columns[name]] = function.size
                if function.mergeable:
                    mergeable[name] = columns[name]
        shared = list(mergeable.values())
        held = (sizes[:, shared] > 0).mean(axis=0) >= 0.5
        sizes[:, shared] *= self._census.weigh(result.program, result.name, list(mergeable), held)
        return sizes


def _earnings(
    rollouts: Sequence[Rollout], columns: dict[str, int], costs: np.ndarray
) -> dict[_Site, np.ndarray]:
    """What each contested site earns in each rollout."""
    contested = _contested_sites(rollouts)
    measurements: list[Measurement] = [rollout.measurement for rollout in rollouts]
    hosts = Hosts([each.credit for each in measurements if each.credit], columns)
    lasting = np.array([all(name in m.functions for m in measurements) for name in columns], bool)
    crowd = np.zeros(len(columns))  # How many contested sites each lasting function hosts.
    together = collections.defaultdict[str, set[int]](set)
    for caller, callee in contested:
        crowd[list(hosts.of(caller))] += 1
        if callee in columns and not lasting[columns[callee]]:
            together[callee] |= {columns[callee], *hosts.of(caller)}
    crowd *= lasting
    earnings = {}
    for (caller, callee), reached in contested.items():
        own = list(hosts.of(caller))
        functions = sorted(together.get(callee) or own)
        rivals = crowd[functions].sum() / max(lasting[own].sum(), 1)
        earned = np.zeros(len(rollouts))
        earned[reached] = _savings(costs[:, functions].sum(axis=1)[reached]) / max(rivals, 1)
        earnings[caller, callee] = earned
    return earnings


def _contested_sites(rollouts: Sequence[Rollout]) -> dict[_Site, list[int]]:
    """The sites that were not decided alike, each with the rollouts in which it came up."""
    decisions: dict[_Site, dict[int, list[int]]] = collections.defaultdict(dict)
    for row, rollout in enumerate(rollouts):
        for episode in rollout.episodes:
            sites = rollout.measurement.credit.sites
            for site, action in zip(sites, episode.actions.tolist(), strict=False):
                decisions[site].setdefault(row, []).append(action)
    # Plain clang's decisions are not recorded, so any of them may have been different.
    unrecorded = [row for row, rollout in enumerate(rollouts) if not rollout.episodes]
    return {
        site: [*by_row, *unrecorded]
        for site, by_row in decisions.items()
        if unrecorded or len({sum(each) / len(each) for each in by_row.values()}) > 1
    }


def _savings(costs: np.ndarray) -> np.ndarray:
    """Each cost against the mean of the others, which does not depend on its own decisions."""
    return (costs.sum() - len(costs) * costs) / max(len(costs) - 1, 1)
