"""Telling which of a pass's many experiments made the linked program smaller.

Flips that reach a common function form a *unit*, which is kept or dropped as a whole. Any
other function whose cost changes with them is a *stake* of those units, such as a callee that comes
or goes, or a twin that is no longer folded. It shrinks only if all of them are kept, and grows if
any is.
"""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence, Set

import numpy as np

from compiler_rl.credit.program import Flip, Outcome, Program

_REACH = 3  # How many references away from a unit a stake is still put down to it.
_ROUNDING = 1e-6  # Folded functions share their bytes in fractions.


@dataclasses.dataclass(eq=False)
class _Unit:
    functions: list[str]
    flips: list[Flip] = dataclasses.field(default_factory=list)
    change: float = 0  # In the size of `functions`.


@dataclasses.dataclass(frozen=True, eq=False)
class _Stake:
    units: frozenset[_Unit]
    change: float

    def applies(self, kept: set[_Unit], more: frozenset[_Unit] = frozenset()) -> bool:
        if self.change < 0:
            return all(unit in kept or unit in more for unit in self.units)
        return not (kept.isdisjoint(self.units) and more.isdisjoint(self.units))


@dataclasses.dataclass(frozen=True)
class MeasuredMove:
    """Flips whose effects cannot be told apart, and what they cost the image."""

    flips: Sequence[Flip]
    hosts: Sequence[str]  # The functions that they changed, directly or through inlining.
    # The change in the hosts, with a share of what died, came back, folded or unfolded with them.
    bytes: float
    call_bytes: float  # The change in the hosts alone, without callees that came or went.
    is_kept: bool
    is_stale: bool  # Another build changed one of the hosts first.
    _before: Program = dataclasses.field(repr=False)

    def features(self) -> list[tuple[Flip, np.void]]:
        """Those that each flipped call site had beforehand."""
        sites = ((flip, site) for flip in self.flips for site in self._before.sites_of(flip))
        return [(flip, site.features.of(site.decision)) for flip, site in sites if site.features]


@dataclasses.dataclass(frozen=True)
class Verdict:
    moves: list[MeasuredMove]
    program: Program  # As a compile with only the kept flips should leave it.
    changed: set[str]  # The functions that differ there because of those.


def judge(
    before: Program,
    after: Program,
    flips: Sequence[Flip],
    present: Program | None = None,
    since: Set[str] = frozenset(),
) -> Verdict:
    """`after` is `before`, compiled again with all of `flips`.

    If other builds have meanwhile turned `before` into `present`, by changing the functions
    `since`, what touches those is not kept. The rest is carried over to `present`.
    """
    unit_of = _form_units(before, after, flips)
    units = list(dict.fromkeys(unit_of.values()))
    for flip in flips:
        unit_of[flip.caller].flips.append(flip)
    for name, unit in unit_of.items():
        unit.change += after.size(name) - before.size(name)
    stakes = _find_stakes(before, after, unit_of, flips)
    stale = {unit_of[name] for name in since & unit_of.keys()}
    stale |= {unit_of[flip.caller] for flip in flips if flip.callee in since}
    stale = stale.union(*(stakes[name].units for name in since & stakes.keys()))
    kept = _choose([unit for unit in units if unit not in stale], list(stakes.values()))
    undone = {name for name, unit in unit_of.items() if unit not in kept}
    undone |= {name for name, stake in stakes.items() if not stake.applies(kept)}
    redone = {name for unit in kept for name in unit.functions}
    modules = {
        module: _splice(outcome, after.modules[module], undone | since, redone)
        for module, outcome in (present or before).modules.items()
    }
    won = {name for name, stake in stakes.items() if stake.change and name not in undone}
    shares = collections.defaultdict[_Unit, float](float)
    for stake in stakes.values():
        for unit in stake.units:
            shares[unit] += stake.change / len(stake.units)
    moves = [
        MeasuredMove(
            unit.flips,
            unit.functions,
            unit.change + shares[unit],
            unit.change - _bodies(unit, before, after),
            unit in kept,
            unit in stale,
            before,
        )
        for unit in units
    ]
    return Verdict(moves, Program(modules), redone | won)


def _bodies(unit: _Unit, before: Program, after: Program) -> float:
    """The bytes of the unit's own callees that came or went."""
    own = {flip.callee for flip in unit.flips}.intersection(unit.functions)
    whole = (name for name in own if bool(before.size(name)) != bool(after.size(name)))
    return sum(after.size(name) - before.size(name) for name in whole)


def _form_units(before: Program, after: Program, flips: Sequence[Flip]) -> dict[str, _Unit]:
    unit_of: dict[str, _Unit] = {}

    def join(first: str, second: str) -> None:
        small, large = sorted((unit_of[first], unit_of[second]), key=lambda u: len(u.functions))
        if small is not large:
            large.functions += small.functions
            unit_of.update(dict.fromkeys(small.functions, large))

    waiting = list(dict.fromkeys(flip.caller for flip in flips))
    unit_of.update({name: _Unit([name]) for name in waiting})
    while waiting:
        name = waiting.pop()
        for host in sorted(before.hosts.direct(name) | after.hosts.direct(name)):
            if host not in unit_of:
                unit_of[host] = _Unit([host])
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
    before: Program, after: Program, unit_of: Mapping[str, _Unit], flips: Sequence[Flip]
) -> dict[str, _Stake]:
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
        name: _Stake(frozenset(units), after.size(name) - before.size(name))
        for name, units in owners.items()
        if units
    }


def _is_refolded(name: str, before: Program, after: Program) -> bool:
    return before.twins.get(name) != after.twins.get(name)


def _choose(units: Sequence[_Unit], stakes: Sequence[_Stake]) -> set[_Unit]:
    """Adds single units, and the units of a stake together, for as long as that saves bytes."""
    stakes_of = collections.defaultdict(list)
    offers, allowed = [frozenset([unit]) for unit in units], set(units)
    for stake in stakes:
        for unit in stake.units:
            stakes_of[unit].append(stake)
        offer = frozenset(u for u in stake.units if stake.change < 0 or u.change < 0)
        if stake.change and offer <= allowed:
            offers.append(offer)
    kept = set[_Unit]()

    def change(added: frozenset[_Unit]) -> float:
        touched = {stake for unit in added for stake in stakes_of[unit] if stake.change}
        won = (s.change for s in touched if s.applies(kept, added) and not s.applies(kept))
        return sum(unit.change for unit in added) + sum(won)

    count = -1
    while count < len(kept):
        count = len(kept)
        for offer in offers:
            if change(offer - kept) < -_ROUNDING:
                kept |= offer
    return kept


def _splice(before: Outcome, after: Outcome, undone: Set[str], redone: Set[str]) -> Outcome:
    """`after`, with the functions in `undone` as they were."""
    if after.sites is before.sites and after.functions == before.functions:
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
    passed_on = after.passed_on.difference(undone) | before.passed_on.intersection(undone)
    return Outcome(sites, functions, passed_on)
