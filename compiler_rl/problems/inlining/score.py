"""A policy's linked size against plain clang's."""

import dataclasses
import heapq
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compiler_rl.corpus.corpus import Corpus
from compiler_rl.llvm import link
from compiler_rl.llvm.elf import Elf
from compiler_rl.policy.interface import Policy
from compiler_rl.storage import scratch

if TYPE_CHECKING:
    from compiler_rl.collect.collector import Collector

_CHANGES_KEPT = 15  # Of those that grew most, and as many of those that shrank most.


@dataclasses.dataclass(frozen=True)
class Change:
    name: str
    default_bytes: int
    policy_bytes: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class SizeScore:
    name: str
    default_bytes: int
    policy_bytes: int
    default_object_bytes: int
    policy_object_bytes: int
    failures: dict[str, str]
    modules: Sequence[Change]  # Object sizes.
    functions: Sequence[Change]  # As linked, by mangled name.

    @property
    def gain(self) -> float:
        return _saving(self.default_bytes, self.policy_bytes)

    def row(self) -> dict[str, str]:
        objects = _saving(self.default_object_bytes, self.policy_object_bytes)
        return {
            "default, linked": f"{self.default_bytes:,}",
            "policy, linked": f"{self.policy_bytes:,}",
            "saved": f"{self.gain:.2%}",
            "saved in object sum": f"{objects:.2%}",
        }

    def as_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "gain": self.gain, "failed_modules": [*self.failures]}


def measure(corpus: Corpus, policy: Policy | None, collector: "Collector") -> SizeScore:
    failures: dict[str, str] = {}
    default_objects, policy_objects = list[Path](), list[Path]()
    default_sizes, policy_sizes = {}, {}
    with scratch.directory() as folder:
        for name, default, chosen in collector.compare(corpus, policy, failures, keep_object=True):
            for side, objects, rollout in (
                ("default", default_objects, default),
                ("policy", policy_objects, chosen),
            ):
                assert rollout.object is not None
                objects.append(folder / f"{side}{len(objects)}.o")
                objects[-1].write_bytes(rollout.object)
            default_sizes[name] = default.measurement.object_bytes
            policy_sizes[name] = chosen.measurement.object_bytes
        before = link.link_objects(collector.toolchain, default_objects, folder / "default")
        after = link.link_objects(collector.toolchain, policy_objects, folder / "policy")
    return SizeScore(
        name=corpus.name,
        default_bytes=before.sizes().text,
        policy_bytes=after.sizes().text,
        default_object_bytes=sum(default_sizes.values()),
        policy_object_bytes=sum(policy_sizes.values()),
        failures=failures,
        modules=largest_changes(default_sizes, policy_sizes),
        functions=largest_changes(_function_sizes(before), _function_sizes(after)),
    )


def largest_changes(before: Mapping[str, int], after: Mapping[str, int]) -> list[Change]:
    """What grew most and what shrank most, in order of growth. Absent means 0 bytes."""
    growth = {name: after.get(name, 0) - before.get(name, 0) for name in {**before, **after}}
    ranked = [(change, name) for name, change in growth.items() if change]
    kept = {*heapq.nlargest(_CHANGES_KEPT, ranked), *heapq.nsmallest(_CHANGES_KEPT, ranked)}
    return [
        Change(name, before.get(name, 0), after.get(name, 0))
        for _, name in sorted(kept, reverse=True)
    ]


def _function_sizes(program: Elf) -> dict[str, int]:
    return {name: function.size for name, function in program.functions().items()}


def _saving(default: int, policy: int) -> float:
    return 1 - policy / default if default else 0.0
