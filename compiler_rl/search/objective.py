"""What the search makes smaller: bytes of flash, or instructions executed under a profile."""

import collections
import itertools
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from compiler_rl.errors import InputError
from compiler_rl.llvm import executed
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy import objectives
from compiler_rl.search.build import Build

_HOT_SHARE = 0.995  # The hottest functions that make up this much are searched.


class Costs(NamedTuple):
    """Of the functions that are worth a try."""

    by_function: Mapping[str, float]
    twins: Mapping[str, str] = {}  # For those that the link folds into one, the first of them.


class Objective(Protocol):
    name: str
    unit: str  # A result stores its totals as default_UNIT and tuned_UNIT.

    def total(self, build: Build) -> int: ...

    def costs(self, build: Build) -> Costs: ...

    def describe(self, cost: int, plain: int) -> str: ...


class Flash:
    name, unit = objectives.SIZE, "bytes"

    def total(self, build: Build) -> int:
        return build.flash_bytes

    def costs(self, build: Build) -> Costs:
        """Of a template, only the first copy is in the image. Merged functions count as one."""
        totals, twins = collections.defaultdict[str, float](float), {}
        for _, symbol, cost in build.costs():
            name = source_name(cost.leader or symbol)
            if cost.is_function and not (cost.mergeable and name in totals):
                totals[name] += cost.size
                if cost.twins:
                    twins[name] = source_name(cost.twins[0])
        return Costs(totals, twins)

    def describe(self, cost: int, plain: int) -> str:
        return f"{cost:,} bytes of flash, {1 - cost / plain if plain else 0:z.2%} smaller"


class Instructions:
    name, unit = objectives.SPEED, "instructions"

    def __init__(self, plain: Build) -> None:
        self._usual, counts = plain.mixes(), plain.executed()
        if not counts:
            raise InputError(
                "No function ran in the profile. Make it again, from this source and the same "
                "flags."
            )
        ranked = sorted(counts, key=counts.__getitem__, reverse=True)
        before = itertools.accumulate(map(counts.__getitem__, ranked), initial=0.0)
        limit = _HOT_SHARE * sum(counts.values())
        self._hot = {name for name, total in zip(ranked, before, strict=False) if total < limit}

    def total(self, build: Build) -> int:
        return round(sum(build.executed().values()))

    def costs(self, build: Build) -> Costs:
        mixes = build.mixes()
        comparable = (self._hot & mixes.keys()) - executed.drifted(self._usual, mixes)
        return Costs({name: mixes[name].total() for name in comparable})

    def describe(self, cost: int, plain: int) -> str:
        return f"{cost:,} instructions, {1 - cost / plain:z.2%} fewer"


def named(name: str, plain: Build) -> Objective:
    return Instructions(plain) if name == objectives.SPEED else Flash()
