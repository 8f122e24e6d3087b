"""Which flips each function's change in size is put down to.

Flips that reach a common function form a *unit*, and their effects cannot be told apart. Any
other function whose cost changes with them is a *stake* of those units, such as a callee that comes
or goes, or a twin that is no longer folded. It shrinks only if all of them are kept, and grows if
any is.
"""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence, Set

from compiler_rl.credit.program import Flip, Program

_REACH = 3  # How many references away from a unit a stake is still put down to it.


@dataclasses.dataclass(eq=False)
class Unit:
    functions: list[str]
    flips: list[Flip] = dataclasses.field(default_factory=list)
    change: float = 0  # In the size of `functions`.


@dataclasses.dataclass(frozen=True, eq=False)
class Stake:
    units: frozenset[Unit]
    change: float

    def applies(self, kept: set[Unit], more: frozenset[Unit] = frozenset()) -> bool:
        if self.change < 0:
            return all(unit in kept or unit in more for unit in self.units)
        return not (kept.isdisjoint(self.units) and more.isdisjoint(self.units))


@dataclasses.dataclass
class Claims:
    """What the moves that are planned for one build need, so that each is a unit of its own."""

    changed: set[str] = dataclasses.field(default_factory=set)
    callees: set[str] = dataclasses.field(default_factory=set)  # Their bodies must hold still.

    def allow(self, hosts: Set[str], callees: Set[str]) -> bool:
        return (
            hosts.isdisjoint(self.changed)
            and hosts.isdisjoint(self.callees)
            and callees.isdisjoint(self.changed)
        )

    def add(self, hosts: Set[str], callees: Set[str]) -> None:
        self.changed |= hosts
        self.callees |= callees


class Account:
    """`after` is `before`, built again with all of `flips`."""

    def __init__(self, before: Program, after: Program, flips: Sequence[Flip]) -> None:
        self._before, self._after = before, after
        self.unit_of = _form_units(before, after, flips)
        self.units = list(dict.fromkeys(self.unit_of.values()))
        for flip in flips:
            self.unit_of[flip.caller].flips.append(flip)
        for name, unit in self.unit_of.items():
            unit.change += self._change(name)
        self.stakes = _find_stakes(before, after, self.unit_of, flips)
        # By unit and function, the share of that function's change that the unit answers for.
        self.shares = {unit: dict.fromkeys(unit.functions, 1.0) for unit in self.units}
        for name, stake in self.stakes.items():
            for unit in stake.units:
                self.shares[unit][name] = 1 / len(stake.units)

    def bytes(self, unit: Unit) -> float:
        """What the unit cost the image."""
        return sum(share * self._change(name) for name, share in self.shares[unit].items())

    def _change(self, function: str) -> float:
        return self._after.size(function) - self._before.size(function)


def _form_units(before: Program, after: Program, flips: Sequence[Flip]) -> dict[str, Unit]:
    unit_of: dict[str, Unit] = {}

    def join(first: str, second: str) -> None:
        small, large = sorted((unit_of[first], unit_of[second]), key=lambda u: len(u.functions))
        if small is not large:
            large.functions += small.functions
            unit_of.update(dict.fromkeys(small.functions, large))

    waiting = list(dict.fromkeys(flip.caller for flip in flips))
    unit_of.update({name: Unit([name]) for name in waiting})
    while waiting:
        name = waiting.pop()
        for host in sorted(before.hosts.direct(name) | after.hosts.direct(name)):
            if host not in unit_of:
                unit_of[host] = Unit([host])
                waiting.append(host)
            join(name, host)
    for caller, callee, *_ in flips:
        if callee in unit_of and bool(before.size(callee)) != bool(after.size(callee)):
            join(caller, callee)
    for twins in {*before.twins.values(), *after.twins.values()}:
        for first, second in itertools.pairwise(filter(unit_of.__contains__, twins)):
            join(first, second)
    return unit_of


def _find_stakes(
    before: Program, after: Program, unit_of: Mapping[str, Unit], flips: Sequence[Flip]
) -> dict[str, Stake]:
    owners = collections.defaultdict(set)
    for flip in flips:
        if flip.callee not in unit_of:
            owners[flip.callee].add(unit_of[flip.caller])
    # A function also comes or goes with the code that uses it, and is folded or not with its
    # twins, or because what it calls is.
    causes = {}
    for name in {**before.holders, **after.holders}:
        if name in unit_of or name in owners:
            continue
        if before.holders.get(name) != after.holders.get(name):
            # The users of a merged body are known only under one member's name.
            causes[name] = {
                other
                for each in (before, after)
                for other in (*each.users.get(name, ()), *each.leaders(name))
            }
        elif (old := before.twins.get(name, ())) != (new := after.twins.get(name, ())):
            called = (each.references for each in after.kept[name].values())
            refolded = (n for each in called for n in each if _is_refolded(n, before, after))
            causes[name] = {*old, *new, *refolded}
    for _ in range(_REACH):
        for name, others in causes.items():
            for other in others:
                owners[name] |= {unit_of[other]} if other in unit_of else owners.get(other, set())
    return {
        name: Stake(frozenset(units), after.size(name) - before.size(name))
        for name, units in owners.items()
        if units
    }


def _is_refolded(name: str, before: Program, after: Program) -> bool:
    return before.twins.get(name) != after.twins.get(name)
