"""Telling which of a pass's many experiments made the linked program smaller."""

import collections
import dataclasses
from collections.abc import Sequence, Set

from compiler_rl.credit.account import Account, Stake, Unit
from compiler_rl.credit.program import Flip, Outcome, Program, Site

_ROUNDING = 1e-6  # Folded functions share their bytes in fractions.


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

    def sites(self) -> list[tuple[Flip, Site]]:
        """The flipped call sites, with the features that they had beforehand."""
        sites = ((flip, site) for flip in self.flips for site in self._before.sites_of(flip))
        return [(flip, site) for flip, site in sites if site.features]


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
    account = Account(before, after, flips)
    unit_of, units, stakes = account.unit_of, account.units, account.stakes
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
    moves = [
        MeasuredMove(
            unit.flips,
            unit.functions,
            account.bytes(unit),
            unit.change - _bodies(unit, before, after),
            unit in kept,
            unit in stale,
            before,
        )
        for unit in units
    ]
    return Verdict(moves, Program(modules), redone | won)


def _bodies(unit: Unit, before: Program, after: Program) -> float:
    """The bytes of the unit's own callees that came or went."""
    own = {flip.callee for flip in unit.flips}.intersection(unit.functions)
    whole = (name for name in own if bool(before.size(name)) != bool(after.size(name)))
    return sum(after.size(name) - before.size(name) for name in whole)


def _choose(units: Sequence[Unit], stakes: Sequence[Stake]) -> set[Unit]:
    """Adds single units, and the units of a stake together, for as long as that saves bytes."""
    stakes_of = collections.defaultdict(list)
    offers, allowed = [frozenset([unit]) for unit in units], set(units)
    for stake in stakes:
        for unit in stake.units:
            stakes_of[unit].append(stake)
        offer = frozenset(u for u in stake.units if stake.change < 0 or u.change < 0)
        if stake.change and offer <= allowed:
            offers.append(offer)
    kept = set[Unit]()

    def change(added: frozenset[Unit]) -> float:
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
