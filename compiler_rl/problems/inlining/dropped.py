"""Taking what the linker drops out of the reward."""

import collections
import dataclasses
from collections.abc import Mapping

from compiler_rl.corpus.corpus import LINK
from compiler_rl.problems.episode import Episode, ModuleResult, Rollout
from compiler_rl.problems.problem import Reward
from compiler_rl.storage.archive import Arrays


@dataclasses.dataclass(frozen=True)
class WithoutDropped:
    reward: Reward
    kept: Mapping[str, frozenset[str]]  # By program, the functions of its default link.

    def assign(self, result: ModuleResult) -> list[Episode]:
        if result.program in self.kept and result.name != LINK:
            rollouts = tuple(_pruned(each, self.kept[result.program]) for each in result.rollouts)
            result = dataclasses.replace(result, rollouts=rollouts)
        return self.reward.assign(result)

    def state(self) -> Arrays:
        return self.reward.state()

    def restore(self, state: Arrays) -> None:
        self.reward.restore(state)


def _pruned(rollout: Rollout, kept: frozenset[str]) -> Rollout:
    """Keeps the functions of `kept`, and those that their code calls in this rollout."""
    measurement = rollout.measurement
    calls = collections.defaultdict(list)
    for episode in rollout.episodes:
        for (caller, callee), inlined in zip(
            measurement.credit.sites, episode.actions, strict=False
        ):
            calls[caller].append((callee, inlined))
    linked = {name for name in measurement.functions if name in kept}
    waiting = [*linked, *(name for name in calls if name in kept)]
    while waiting:
        for callee, inlined in calls.pop(waiting.pop(), ()):
            waiting.append(callee)
            if not inlined:
                linked.add(callee)
    functions = {name: each for name, each in measurement.functions.items() if name in linked}
    measurement = dataclasses.replace(measurement, functions=functions)
    return dataclasses.replace(rollout, measurement=measurement)
