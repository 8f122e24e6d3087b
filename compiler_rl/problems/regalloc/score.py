"""A policy's allocation cost against plain clang's."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any

from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import image
from compiler_rl.problems.inlining.score import SizeScore, largest_changes
from compiler_rl.problems.runner import Runner
from compiler_rl.problems.size.image import Image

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
    cost_ratio: float  # The geometric mean over all functions, or for speed that of their sums.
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


def default_total(corpus: Corpus, collector: Runner) -> float:
    compared = collector.compare(corpus.select(corpus.episodes), None, {})
    return max(sum(default.cost for _, default, _ in compared), 1.0)


def measure_size(corpus: Corpus, policy: Policy | None, collector: Runner) -> SizeScore:
    failures: dict[str, str] = {}
    played = corpus.select(corpus.episodes)
    compared = list(collector.compare(played, policy, failures, keep_object=True))
    before, after = (
        _image(corpus, {name: pair[side].object or b"" for name, *pair in compared}, collector)
        for side in (0, 1)
    )
    return SizeScore(
        name=corpus.name,
        default_bytes=before.file.sizes().flash,
        policy_bytes=after.file.sizes().flash,
        default_object_bytes=0,
        policy_object_bytes=0,
        failures=failures,
        modules=(),
        functions=largest_changes(before.function_sizes(), after.function_sizes()),
    )


def _image(corpus: Corpus, objects: dict[str, bytes], collector: Runner) -> Image:
    if LINK in objects:
        return Image(objects[LINK])
    if not corpus.link:
        return image.stand_in(collector.toolchain, objects)
    result = collector.link(corpus, objects, Play(record=False, keep_object=True))
    if result.failure:
        raise Error(f"The link of {corpus.name} failed: {result.failure.splitlines()[0]}")
    return Image(result.rollouts[0].object or b"")


def measure(
    corpus: Corpus, policy: Policy | None, collector: Runner, *, by_sum: bool = False
) -> CostScore:
    """With `by_sum`, a function counts by its cost, and not as much as any other."""
    failures: dict[str, str] = {}
    changes = []
    for module, _, rollout in collector.compare(corpus.select(corpus.episodes), policy, failures):
        costs = rollout.measurement
        changes += [
            Change(name, module, default, costs.of(name), costs.ratio(name))
            for name, default in costs.default.items()
        ]
    if by_sum and not changes:
        raise InputError(
            f"No function of {corpus.path} ran in its profile. Make the profile again, from this "
            "source and with the same flags."
        )
    if not any(change.default_cost for change in changes):
        raise InputError(
            f"No function of {corpus.path} has a spill, reload or copy to save. Extract the corpus "
            "from a build with -O2 or -O3, for a target that has registers."
        )
    if by_sum:
        changes.sort(key=lambda each: each.default_cost - each.policy_cost)
        ratio = sum(each.policy_cost for each in changes) / sum(c.default_cost for c in changes)
    else:
        changes.sort(key=lambda each: -each.cost_ratio)
        ratio = math.exp(statistics.fmean(math.log(each.cost_ratio) for each in changes))
    dearer = [change for change in changes if change.cost_ratio > 1]
    cheaper = [change for change in changes if change.cost_ratio < 1]
    return CostScore(
        name=corpus.name,
        cost_ratio=ratio,
        function_count=len(changes),
        cheaper=len(cheaper),
        dearer=len(dearer),
        failures=failures,
        functions=dearer[:_CHANGES_KEPT] + cheaper[-_CHANGES_KEPT:],
    )
