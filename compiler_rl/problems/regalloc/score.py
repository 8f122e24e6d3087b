"""A policy's allocation cost against plain clang's."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any

from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.runner import Runner

_CHANGES_KEPT = 15  # Of those that got worst, and as many of those that got best.


@dataclasses.dataclass(frozen=True)
class Change:
    name: str
    module: str
    default_cost: float
    policy_cost: float
    cost_ratio: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class CostScore:
    name: str
    cost_ratio: float  # The geometric mean over all functions.
    function_count: int
    cheaper: int
    dearer: int
    failures: dict[str, str]
    functions: Sequence[Change]  # The largest changes, worst first.

    @property
    def gain(self) -> float:
        return 1 - self.cost_ratio

    def row(self) -> dict[str, str]:
        return {
            "cost ratio": f"{self.cost_ratio:.4f}",
            "functions": f"{self.function_count:,}",
            "cheaper": f"{self.cheaper:,}",
            "dearer": f"{self.dearer:,}",
        }

    def as_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "gain": self.gain, "failed_modules": [*self.failures]}


def measure(corpus: Corpus, policy: Policy | None, collector: Runner) -> CostScore:
    failures: dict[str, str] = {}
    changes = []
    for module, _, rollout in collector.compare(corpus, policy, failures):
        costs = rollout.measurement
        changes += [
            Change(name, module, default, costs.measured[name], costs.ratio(name))
            for name, default in costs.default.items()
        ]
    if not any(change.default_cost for change in changes):
        raise InputError(
            f"No function of {corpus.path} has a spill, reload or copy to save. Extract the corpus "
            "from a build with -O2 or -O3, without -flto, for a target that has registers."
        )
    changes.sort(key=lambda change: -change.cost_ratio)
    dearer = [change for change in changes if change.cost_ratio > 1]
    cheaper = [change for change in changes if change.cost_ratio < 1]
    return CostScore(
        name=corpus.name,
        cost_ratio=math.exp(statistics.fmean(math.log(each.cost_ratio) for each in changes)),
        function_count=len(changes),
        cheaper=len(cheaper),
        dearer=len(dearer),
        failures=failures,
        functions=dearer[:_CHANGES_KEPT] + cheaper[-_CHANGES_KEPT:],
    )
