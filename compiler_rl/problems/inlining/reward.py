"""The inlining reward: bytes of the linked program, credited per function.

A decision earns the bytes by which its callee, its caller and whatever the caller was inlined into
came out smaller than in the module's other rollouts. Mergeable functions count at the share that
the census gives them. A call site that every rollout decided alike earns nothing, because no
difference between the rollouts is its doing.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_rl.problems.episode import Episode, ModuleResult, Rollout
from compiler_rl.problems.inlining.census import Census
from compiler_rl.problems.inlining.credit import Hosts, Measurement
from compiler_rl.storage.archive import Arrays


class LinkAwareReward:
    def __init__(self) -> None:
        self._census = Census()

    def assign(self, result: ModuleResult) -> list[Episode]:
        rollouts = result.rollouts
        measurements: list[Measurement] = [rollout.measurement for rollout in rollouts]
        names = dict.fromkeys(name for each in measurements for name in each.functions)
        columns = {name: column for column, name in enumerate(names)}
        costs = self._linked_bytes(result, columns)
        # Each rollout against the mean of the others.
        savings = (costs.mean(axis=0) - costs) * len(costs) / max(len(costs) - 1, 1)
        hosts = Hosts([each.credit for each in measurements if each.credit], columns)
        unanimous = _unanimous_sites(rollouts)
        answers_for: dict[tuple[str, str], np.ndarray] = {}
        episodes = []
        for row, rollout in enumerate(rollouts):
            for episode in rollout.episodes:
                sites = rollout.measurement.credit.sites
                rewards = np.full(len(episode), 0 if sites else savings[row].sum(), np.float32)
                for step, site in enumerate(sites):
                    if site in unanimous:
                        continue
                    if site not in answers_for:
                        caller, callee = site
                        own = [columns[callee]] if callee in columns else []
                        answers_for[site] = savings[:, sorted(hosts.of(caller).union(own))].sum(1)
                    rewards[step] = answers_for[site][row]
                cost = float(costs[row].sum())
                episodes.append(dataclasses.replace(episode, rewards=rewards, cost=cost))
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


def _unanimous_sites(rollouts: Sequence[Rollout]) -> set[tuple[str, str]]:
    """The (caller, callee) pairs with one and the same decision wherever they came up."""
    if not all(rollout.episodes for rollout in rollouts):
        return set()  # A baseline's decisions are not known.
    decisions = collections.defaultdict(set)
    for rollout in rollouts:
        actions = rollout.episodes[0].actions.tolist()
        for site, action in zip(rollout.measurement.credit.sites, actions, strict=False):
            decisions[site].add(action)
    return {site for site, seen in decisions.items() if len(seen) == 1}
