"""The changes worth trying on a program, each with an estimate of what it does to the size."""

import collections
import dataclasses
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compiler_rl.tune.beliefs import EVERY, Beliefs, Estimate, Flip
from compiler_rl.tune.program import Program

_CALL_BYTES = 12
# How far two moves together may be from their sum: bytes, plus a share of the lesser's reach.
_INTERPLAY = (6.0, 0.2)
_PARTNERS = 3  # Drawn for each move in each pass.


class Move(NamedTuple):
    flips: Sequence[Flip]
    estimate: Estimate  # Of the change in the linked size.
    whole: frozenset[str]  # The callees that it should add to the program or remove from it.
    paired: bool = False


@dataclasses.dataclass
class _Calls:
    """The calls from one caller to one callee that are decided alike now."""

    occurrences: dict[int, int] = dataclasses.field(default_factory=dict)  # Copies of each.
    direct: int = 0  # The copies in the caller itself, not in what it was inlined into.
    growth: int = 0  # Summed over copies.

    def flip(self, caller: str, callee: str, inline: bool) -> Flip:
        copies = sum(self.occurrences.values())
        return Flip(caller, callee, inline, EVERY, copies, self.growth / max(copies, 1))


def single_moves(program: Program, beliefs: Beliefs) -> Iterator[Move]:
    """For each callee: inline it everywhere or nowhere, or flip one caller's calls, or one call."""

    def move(flips: Sequence[Flip], callee_change: float) -> Move:
        mean, variance = beliefs.estimate(flips)
        whole = frozenset([flips[0].callee] if callee_change else [])
        return Move(flips, Estimate(mean + callee_change, variance), whole)

    smallest = min(program.sizes.values(), default=0)
    for (callee, inlined), callers in _group_calls(program).items():
        inline, size = not inlined, program.sizes[callee]
        flips = [calls.flip(caller, callee, inline) for caller, calls in callers.items()]
        live = [flip for flip in flips if flip.copies]
        price = 0.0  # Of the callee itself, if this brings it back.
        if inline:
            pinned = any(c.exported or c.in_table for c in program.kept.get(callee, {}).values())
            if size and not pinned and callee not in beliefs.stuck:
                # A call that a caller declines comes up again in each of its hosts.
                yield move([f._replace(copies=callers[f.caller].direct) for f in flips], -size)
                if len(flips) == 1 and len(callers[flips[0].caller].occurrences) == 1:
                    continue
        elif live and not size:
            guess = max(live[0].growth * 1.1 + _CALL_BYTES, 0) + smallest
            price = beliefs.sizes.get(callee, guess)
            if len(live) > 1:
                yield move(flips, price)
        for flip in live:
            calls = callers[flip.caller]
            if inline and not calls.direct:
                continue
            yield move([flip], price)
            if len(calls.occurrences) > 1 and (flip.caller, callee, EVERY) in beliefs.measured:
                for occurrence, copies in calls.occurrences.items():
                    yield move([flip._replace(occurrence=occurrence, copies=copies)], price)


def paired_moves(
    moves: Sequence[Move], program: Program, beliefs: Beliefs, chance: random.Random
) -> Iterator[Move]:
    """Neighbouring moves two at a time, which may win where neither does alone.

    The partner changes the first move's callee, so that the cut in a chain of calls shifts by one
    link, or else the same caller.
    """
    by_caller = collections.defaultdict(list)
    for move in moves:
        for flip in move.flips:
            if flip.copies:
                by_caller[flip.caller].append((move, flip))
    for first in moves:
        callee = first.flips[0].callee
        inside, beside = by_caller[callee], by_caller[chance.choice(first.flips).caller]
        drawn = (chance.sample(each, min(len(each), _PARTNERS)) for each in (inside, beside))
        for second, flip in (entry for entries in drawn for entry in entries):
            if flip.callee == callee and (first.whole or second.whole or _overlap(first, flip)):
                continue
            mean = first.estimate.mean + second.estimate.mean
            if flip.caller == callee:
                # The first move changes how many copies there are of what the second changes.
                added = sum(each.weight for each in first.flips)
                if first.whole:
                    added += -1 if first.flips[0].inline else 1
                mean += beliefs.estimate([flip]).mean * added / max(program.all_copies[callee], 1)
            reach = min(_reach(first), _reach(second))
            interplay = _INTERPLAY[0] + _INTERPLAY[1] * reach
            if mean < 4 * interplay:
                flips, whole = [*first.flips, *second.flips], first.whole | second.whole
                yield Move(flips, Estimate(mean, interplay**2), whole, paired=True)


def _overlap(move: Move, flip: Flip) -> bool:
    occurrences = {move.flips[0].occurrence, flip.occurrence}
    return EVERY in occurrences or len(occurrences) == 1


def _reach(move: Move) -> float:
    return sum(flip.copies * abs(flip.growth) for flip in move.flips)


def _group_calls(program: Program) -> dict[tuple[str, bool], dict[str, _Calls]]:
    """By callee and present decision, and then by caller."""
    groups = collections.defaultdict[tuple[str, bool], dict[str, _Calls]](dict)
    for module, outcome in program.modules.items():
        for caller, sites in outcome.sites.items():
            copies = program.copies[module][caller]
            kept = module in program.kept.get(caller, ())
            seen: dict[str, int] = {}
            for callee, inlined, growth, fixed in sites:
                if fixed or callee == caller:
                    continue
                occurrence = seen[callee] = seen.get(callee, -1) + 1
                callers = groups[callee, inlined]
                calls = callers.get(caller) or callers.setdefault(caller, _Calls())
                # Before LTO a declined call is only put off, and it counts at the link.
                if copies and (inlined or not outcome.passed_on):
                    calls.occurrences[occurrence] = calls.occurrences.get(occurrence, 0) + copies
                    calls.direct += kept
                    calls.growth += growth * copies
    return groups
