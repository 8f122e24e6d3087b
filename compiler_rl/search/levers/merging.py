"""Choosing which like functions the plugin merges. docs/tune.md explains the method.

The plugin forms the groups. One link is made with each leeway, and a group keeps that leeway
unless its members and their callers are larger there than in the link with the leeway before.
"""

import collections
import functools
import itertools
from collections.abc import Mapping, Set
from typing import Any

from compiler_rl import progress
from compiler_rl.binary.size.linker import Cost
from compiler_rl.errors import InputError
from compiler_rl.llvm.symbols import member_name, source_name
from compiler_rl.policy.decisions import ANY_FUNCTION, LEEWAYS, Merges
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.lever import Context, Experiment, Lever, Result, Turn

_NONE = LEEWAYS[0]
_Group = frozenset[str]


class MergingLever(Lever):
    name = "merging"

    def __init__(self, context: Context, state: Any) -> None:
        super().__init__(context, state)
        earlier = context.stored.decisions.merges if isinstance(context.stored, NamedPolicy) else {}
        if earlier and not context.settings.merging:
            raise InputError(
                "The folder holds a result with merging, which --nomerging would throw away. "
                "Choose another --output_path."
            )
        builder = context.builder
        self._is_on = context.settings.merging and builder.is_lto and not builder.fallback
        self._merges: Merges = (state or earlier) if self._is_on else {}
        # A call through a pointer is one whose depth on the stack is not bounded.
        self._leeways = LEEWAYS[:-1] if context.checks.is_tight else LEEWAYS
        self._base: Choices | None = None
        self._waiting: list[Merges] = []
        self._builds: dict[str, Build] = {}  # By the leeway that all functions had.
        self._least: int | None = None  # Bytes, with the present merges.
        self._groups_of: dict[str, set[_Group]] = {}  # What each function is in, or calls.

    def begin(self, before: Result, best: Result) -> None:
        is_first = self._base is None
        base = (before if is_first else best).choices._replace(merges={}, recipes={})
        if not self._is_on or base == self._base:
            return
        self._base, self._builds = base, {}
        self._least = before.build.flash_bytes if is_first and not self._merges else None
        uniform = [{ANY_FUNCTION: each} for each in reversed(self._leeways)]
        present = [self._merges or uniform[-1]] if self._least is None else []
        self._waiting = [*present, *(each for each in uniform if each not in present)]

    def propose(self, turn: Turn) -> Experiment | None:
        if not (self._waiting and self._base):
            return None
        merges = self._waiting.pop(0)
        hear = functools.partial(self._hear, merges)
        return Experiment(self._base._replace(merges=merges), hear, is_iteration=False)

    def apply(self, before: Result) -> Choices:
        return before.choices._replace(merges=self._merges)

    def take_back(self, choices: Choices, functions: Set[str]) -> Choices:
        """Each of `functions` gets less leeway, and so do the merged functions that it calls."""
        if not choices.merges:
            return choices
        merges = dict(choices.merges)
        names = set(map(member_name, functions))
        groups = (group for name in names for group in self._groups_of.get(name, ()))
        for name in names.union(*groups):
            merges[name] = _less(merges.get(name, merges[ANY_FUNCTION]))
        return choices._replace(merges=merges)

    def write(self, result: Result) -> Result:
        return result._replace(decisions=result.decisions._replace(merges=result.choices.merges))

    def state(self) -> Any:
        return self._merges

    def _hear(self, merges: Merges, build: Build | BuildError) -> float:
        if isinstance(build, BuildError):
            progress.say(f"Skipping a set of merges, because {str(build).splitlines()[0]}")
            return 0
        if len(merges) == 1:
            self._builds[merges[ANY_FUNCTION]] = build
            if len(self._builds) == len(self._leeways) and len(priced := self._priced()) > 1:
                self._waiting.append(priced)
        if self._least is None:
            self._least = build.flash_bytes
        # What is too deep has yet to be priced out, and only seems to save more.
        saved = self._least - build.flash_bytes
        if saved <= 0 or (len(merges) == 1 and self.context.checks.too_deep(build)):
            return 0
        self._least = build.flash_bytes
        self._merges = {} if merges == {ANY_FUNCTION: _NONE} else merges
        return saved

    def _priced(self) -> Merges:
        costs = {each: _costs(build) for each, build in self._builds.items()}
        merges = {ANY_FUNCTION: self._leeways[-1]}
        for less, more in itertools.pairwise(self._leeways):
            before, after = costs[less], costs[more]
            groups_of = _involvement(_groups(after) - _groups(before), after)
            changes = collections.defaultdict[_Group, float](float)
            too_deep = self.context.checks.too_deep(self._builds[more])
            blamed = set(map(member_name, too_deep))
            for name, groups in groups_of.items():
                change = after[name].size - before.get(name, Cost(0)).size
                for group in groups:
                    changes[group] += float("inf") if name in blamed else change / len(groups)
                self._groups_of.setdefault(name, set()).update(groups)
            for name in itertools.chain(*(each for each in changes if changes[each] >= 1)):
                merges.setdefault(name, less)
        return merges


def _less(leeway: str) -> str:
    return LEEWAYS[1] if LEEWAYS.index(leeway) > 1 else _NONE


def _costs(build: Build) -> dict[str, Cost]:
    """By function. Namesakes count as one, as they share a leeway."""
    costs: dict[str, Cost] = {}
    for _, symbol, cost in build.costs():
        earlier = costs.get(name := source_name(symbol), Cost(0))
        costs[name] = cost._replace(
            size=earlier.size + cost.size,
            references=(*earlier.references, *map(source_name, cost.references)),
            leader=cost.leader or earlier.leader,
        )
    return costs


def _groups(costs: Mapping[str, Cost]) -> set[_Group]:
    members = collections.defaultdict(set)
    for name, cost in costs.items():
        if cost.leader:
            members[cost.leader].add(name)
    return set(map(frozenset, members.values()))


def _involvement(groups: Set[_Group], costs: Mapping[str, Cost]) -> dict[str, set[_Group]]:
    """By function, the one of `groups` that it is in, or else those that it refers to."""
    own = {name: group for group in groups for name in group}
    found = {
        name: {own[name]} if name in own else {own[each] for each in cost.references if each in own}
        for name, cost in costs.items()
    }
    return {name: each for name, each in found.items() if each}
