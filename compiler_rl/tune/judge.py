"""Telling which of a pass's many experiments made the linked program smaller.

Flips that reach a common function form a *unit*, which is kept or dropped as a whole. A callee
that comes or goes is a *stake* of the units that call it: it goes only if all of them are kept,
and comes if any is.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from compiler_rl.tune.beliefs import Flip
from compiler_rl.tune.program import Outcome, Program


@dataclasses.dataclass(eq=False)
class Unit:
    functions: list[str]
    flips: list[Flip] = dataclasses.field(default_factory=list)
    change: int = 0  # In the size of `functions`.


@dataclasses.dataclass(frozen=True, eq=False)
class _Stake:
    units: frozenset[Unit]
    change: int

    def applies(self, kept: set[Unit], more: frozenset[Unit] = frozenset()) -> bool:
        if self.change < 0:
            return all(unit in kept or unit in more for unit in self.units)
        return not (kept.isdisjoint(self.units) and more.isdisjoint(self.units))


@dataclasses.dataclass(frozen=True)
class Verdict:
    units: list[Unit]
    kept: set[Unit]
    program: Program  # As a compile with only the kept flips should leave it.


def judge(before: Program, after: Program, flips: Sequence[Flip]) -> Verdict:
    """`after` is `before`, compiled again with all of `flips`."""
    unit_of = _form_units(before, after, flips)
    units = list(dict.fromkeys(unit_of.values()))
    for flip in flips:
        unit_of[flip.caller].flips.append(flip)
    for name, unit in unit_of.items():
        unit.change += after.sizes[name] - before.sizes[name]
    stakes = _find_stakes(before, after, unit_of, flips)
    kept = _choose(units, list(stakes.values()))
    undone = {name for name, unit in unit_of.items() if unit not in kept}
    undone |= {name for name, stake in stakes.items() if not stake.applies(kept)}
    redone = {name for unit in kept for name in unit.functions}
    modules = {
        module: _splice(outcome, after.modules[module], undone, redone)
        for module, outcome in before.modules.items()
    }
    return Verdict(units, kept, Program(modules))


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
        hosts = {*before.inlined_into.get(name, ()), *after.inlined_into.get(name, ())}
        for host in sorted(hosts):
            if host not in unit_of:
                unit_of[host] = Unit([host])
                waiting.append(host)
            join(name, host)
    for caller, callee, *_ in flips:
        if callee in unit_of and bool(before.sizes[callee]) != bool(after.sizes[callee]):
            join(caller, callee)
    return unit_of


def _find_stakes(
    before: Program, after: Program, unit_of: Mapping[str, Unit], flips: Sequence[Flip]
) -> dict[str, _Stake]:
    owners = collections.defaultdict(set)
    for flip in flips:
        if flip.callee not in unit_of:
            owners[flip.callee].add(unit_of[flip.caller])
    # A function can also come or go with the code that called it.
    moved = [
        name
        for name in {**before.holders, **after.holders}
        if before.holders.get(name) != after.holders.get(name)
        and name not in unit_of
        and name not in owners
    ]
    for _ in range(3):
        for name in moved:
            for caller in {*before.callers.get(name, ()), *after.callers.get(name, ())}:
                owners[name] |= (
                    {unit_of[caller]} if caller in unit_of else owners.get(caller, set())
                )
    return {
        name: _Stake(frozenset(units), after.sizes[name] - before.sizes[name])
        for name, units in owners.items()
        if units
    }


def _choose(units: Sequence[Unit], stakes: Sequence[_Stake]) -> set[Unit]:
    """Adds single units, and the units of a stake together, for as long as that saves bytes."""
    stakes_of = collections.defaultdict(list)
    offers = [frozenset([unit]) for unit in units]
    for stake in stakes:
        for unit in stake.units:
            stakes_of[unit].append(stake)
        offers.append(frozenset(u for u in stake.units if stake.change < 0 or u.change < 0))
    kept = set[Unit]()

    def change(added: frozenset[Unit]) -> int:
        touched = {stake for unit in added for stake in stakes_of[unit] if stake.change}
        won = (s.change for s in touched if s.applies(kept, added) and not s.applies(kept))
        return sum(unit.change for unit in added) + sum(won)

    count = -1
    while count < len(kept):
        count = len(kept)
        for offer in offers:
            if change(offer - kept) < 0:
                kept |= offer
    return kept


def _splice(before: Outcome, after: Outcome, undone: set[str], redone: set[str]) -> Outcome:
    """`after`, with the functions in `undone` as they were."""
    if after is before:
        return before
    functions = {name: each for name, each in after.functions.items() if name not in undone}
    functions |= {name: each for name, each in before.functions.items() if name in undone}
    sites = {}
    for caller in {**after.sites, **before.sites}:
        # Decisions change only on purpose, even if LLVM stopped asking for some.
        old = before.sites.get(caller, ())
        new = after.sites.get(caller, ())
        same = caller not in undone and len(new) >= len(old)
        if chosen := new if caller in redone or same else old:
            sites[caller] = chosen
    passed_on = (after.passed_on - undone) | (before.passed_on & undone)
    return Outcome(sites, functions, passed_on)
