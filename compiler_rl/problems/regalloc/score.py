"""A policy's allocation cost against plain clang's."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl.binary.size.image import Image
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.objectives import SIZE, SPEED, STACK, STATIC
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import image
from compiler_rl.problems.inlining.score import SizeScore, largest_changes
from compiler_rl.problems.runner import Runner

_CHANGES_KEPT = 15  # Of those that got worst, and as many of those that got best.
_NOTHING_TO_SAVE = {
    STATIC: "has a spill, reload or copy to save. Extract the corpus from a build with -O2 or -O3, "
    "for a target that has registers.",
    SPEED: "ran in its profile. Make the profile again, from this source and with the same flags.",
    SIZE: "has any code. Extract the corpus again.",
    STACK: "has a stack frame. Leave out the objective stack.",
}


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
    cost_ratio: float  # For static, the geometric mean over functions, or else that of their sums.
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


@dataclasses.dataclass(frozen=True)
class JointScore:
    name: str
    objectives: Mapping[str, CostScore]

    @property
    def gain(self) -> float:
        return statistics.fmean(each.gain for each in self.objectives.values())

    @property
    def failures(self) -> dict[str, str]:
        return dict(collections.ChainMap(*(each.failures for each in self.objectives.values())))

    def row(self) -> dict[str, str]:
        return {f"{name} ratio": f"{each.cost_ratio:.4f}" for name, each in self.objectives.items()}

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "cost_ratio": 1 - self.gain,
            "gain": self.gain,
            "failures": self.failures,
            "failed_modules": [*self.failures],
            "objectives": {name: each.as_json() for name, each in self.objectives.items()},
        }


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


def measure_several(
    corpus: Corpus, policy: Policy | None, collector: Runner, names: Sequence[str]
) -> JointScore:
    """A policy that has a model for an objective is scored on it with that model."""
    scores: dict[str, CostScore] = {}
    if isinstance(policy, PortablePolicy):
        for name in filter(policy.models.__contains__, names):
            scores |= measure(corpus, policy.select(name), collector, [name])
    if rest := [name for name in names if name not in scores]:
        scores |= measure(corpus, policy, collector, rest)
    return JointScore(corpus.name, {name: scores[name] for name in names})


def measure(
    corpus: Corpus, policy: Policy | None, collector: Runner, names: Sequence[str]
) -> dict[str, CostScore]:
    """The score for each objective in `names`, from one compile of each module."""
    failures: dict[str, str] = {}
    changes: dict[str, list[Change]] = {name: [] for name in names}
    for module, _, rollout in collector.compare(corpus.select(corpus.episodes), policy, failures):
        for name in names:
            costs = rollout.measurement[name]
            changes[name] += [
                Change(function, module, default, costs.of(function), costs.ratio(function))
                for function, default in costs.default.items()
            ]
    return {name: _score(corpus, name, changes[name], failures) for name in names}


def _score(
    corpus: Corpus, objective: str, changes: list[Change], failures: dict[str, str]
) -> CostScore:
    if not any(change.default_cost for change in changes):
        raise InputError(f"No function of {corpus.path} {_NOTHING_TO_SAVE[objective]}")
    if objective != STATIC:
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
