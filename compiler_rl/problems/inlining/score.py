"""A policy's linked size against plain clang's."""

import dataclasses
import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Play, Rollout
from compiler_rl.problems.inlining import frames, image
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.problems.runner import Runner

_CHANGES_KEPT = 15  # Of those that grew most, and as many of those that shrank most.


@dataclasses.dataclass(frozen=True)
class Change:
    name: str
    default_bytes: int
    policy_bytes: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class SizeScore:
    name: str
    default_bytes: int  # Sizes are flash: text plus data.
    policy_bytes: int
    default_object_bytes: int  # Bitcode counts as 0.
    policy_object_bytes: int
    failures: dict[str, str]
    modules: Sequence[Change]  # Object sizes.
    functions: Sequence[Change]  # As linked, by mangled name.
    own_link: bool = False  # Whether the link is the user's.
    default_flash_bytes: int = 0
    policy_flash_bytes: int = 0
    default_ram_bytes: int = 0
    policy_ram_bytes: int = 0
    stack_frames: Sequence[Change] = ()  # Those that grew most.
    new_stack_frames: Sequence[Change] = ()  # The largest of functions that the default lacks.
    # The default's and the policy's, if the link is the user's. Their stack depth is left to
    # whoever wants it, as validation does not.
    images: tuple[bytes, bytes] | None = dataclasses.field(default=None, repr=False, compare=False)

    @property
    def gain(self) -> float:
        return _saving(self.default_bytes, self.policy_bytes)

    def row(self) -> dict[str, str]:
        cells = {
            "default, linked": f"{self.default_bytes:,}",
            "policy, linked": f"{self.policy_bytes:,}",
            "saved": f"{self.gain:z.2%}",
        }
        if self.default_object_bytes:
            objects = _saving(self.default_object_bytes, self.policy_object_bytes)
            cells["saved in object sum"] = f"{objects:z.2%}"
        if self.own_link:
            cells["RAM"] = f"{self.default_ram_bytes:,} -> {self.policy_ram_bytes:,}"
        return cells

    def as_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in dataclasses.asdict(self).items() if key != "images"}
        return {**fields, "gain": self.gain, "failed_modules": [*self.failures]}


def measure(corpus: Corpus, policy: Policy | None, collector: Runner) -> SizeScore:
    """Links the modules of `corpus` both ways. An LTO stage counts even if it is not selected."""
    failures: dict[str, str] = {}
    defaults, chosen = dict[str, Rollout](), dict[str, Rollout]()
    compiles = corpus.select(name for name in corpus.modules if name != LINK)
    for name, *rollouts in collector.compare(compiles, policy, failures, keep_object=True):
        defaults[name], chosen[name] = rollouts
    before = _link(corpus, defaults, None, collector)
    try:
        after = _link(corpus, chosen, policy, collector)
    except Error as error:  # The image no longer fits its memory, say.
        failures[LINK], after, chosen = str(error), before, defaults
    assert before.image and after.image
    default_sizes = {name: each.measurement.flash_bytes for name, each in defaults.items()}
    policy_sizes = {name: each.measurement.flash_bytes for name, each in chosen.items()}
    default_frames, policy_frames = _frames(defaults, before), _frames(chosen, after)
    own_link = bool(corpus.link and corpus.link.is_users)
    return SizeScore(
        name=corpus.name,
        default_bytes=before.flash_bytes,
        policy_bytes=after.flash_bytes,
        default_object_bytes=sum(default_sizes.values()),
        policy_object_bytes=sum(policy_sizes.values()),
        failures=failures,
        modules=largest_changes(default_sizes, policy_sizes),
        functions=largest_changes(before.image.function_sizes(), after.image.function_sizes()),
        own_link=own_link,
        default_flash_bytes=before.flash_bytes,
        policy_flash_bytes=after.flash_bytes,
        default_ram_bytes=before.image.file.ram_bytes(),
        policy_ram_bytes=after.image.file.ram_bytes(),
        stack_frames=_grown_frames(default_frames, policy_frames),
        new_stack_frames=_new_frames(default_frames, policy_frames),
        images=(before.image.code, after.image.code) if own_link else None,
    )


def share_of_gain(corpus: Corpus, part: Sequence[str], policy: Policy, collector: Runner) -> float:
    """What the modules `part` save in the real link, as a share of their own size.

    A template goes only when all its modules inline it, so what some modules save depends on the
    others. This is the mean of what they add first and last, which is their Shapley value.
    """
    others = [name for name in corpus.modules if name not in part]
    alone, both, without = (
        measure(corpus.select(names), policy, collector).gain
        for names in (part, corpus.modules, others)
    )
    own, whole = (sum(map(corpus.bitcode_bytes, n)) for n in (part, corpus.description["modules"]))
    return (alone + both - without) / 2 * whole / own


def _link(
    corpus: Corpus, rollouts: Mapping[str, Rollout], policy: Policy | None, collector: Runner
) -> Measurement:
    objects = {name: rollout.object or b"" for name, rollout in rollouts.items()}
    play = Play(policy=policy, record=False, keep_object=True, for_reward=False)
    return image.link(corpus, objects, play, collector)


def _frames(rollouts: Mapping[str, Rollout], linked: Measurement) -> dict[str, int]:
    assert linked.image
    modules = [each.measurement.frames for each in rollouts.values()]
    return frames.of_program([*modules, linked.frames], linked.image)


def _grown_frames(before: Mapping[str, int], after: Mapping[str, int]) -> list[Change]:
    growth = frames.growth(before, after)
    names = sorted(growth, key=lambda name: (-growth[name], name))[:_CHANGES_KEPT]
    return [Change(name, before[name], after[name]) for name in names]


def _new_frames(before: Mapping[str, int], after: Mapping[str, int]) -> list[Change]:
    """A callee that is no longer inlined puts its frame on top of its caller's."""
    return _grown_frames(dict.fromkeys(after.keys() - before.keys(), 0), after)


def largest_changes(before: Mapping[str, int], after: Mapping[str, int]) -> list[Change]:
    """What grew most and what shrank most, in order of growth. Absent means 0 bytes."""
    growth = {name: after.get(name, 0) - before.get(name, 0) for name in {**before, **after}}
    ranked = [(change, name) for name, change in growth.items() if change]
    kept = {*heapq.nlargest(_CHANGES_KEPT, ranked), *heapq.nsmallest(_CHANGES_KEPT, ranked)}
    return [
        Change(name, before.get(name, 0), after.get(name, 0))
        for _, name in sorted(kept, reverse=True)
    ]


def _saving(default: int, policy: int) -> float:
    return 1 - policy / default if default else 0.0
