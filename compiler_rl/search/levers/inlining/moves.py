"""The changes worth trying on a program, each with an estimate of what it does to the size."""

import collections
import dataclasses
import functools
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.program import EVERY, Flip, Program
from compiler_rl.search.levers.inlining import families
from compiler_rl.search.levers.inlining.beliefs import Beliefs, Estimate

_CALL_BYTES = 12
_LEAST_BODY = 0.9  # Of a function on its own, as a share of what inlining one call of it adds.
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

    occurrences: dict[int, float] = dataclasses.field(default_factory=dict)  # Copies of each.
    direct: float = 0  # The copies in the caller itself, not in what it was inlined into.
    growth: float = 0  # Summed over copies.

    def flip(self, caller: str, callee: str, inline: bool, late: bool) -> Flip:
        copies = sum(self.occurrences.values())
        return Flip(caller, callee, inline, EVERY, copies, copies and self.growth / copies, late)


def single_moves(program: Program, beliefs: Beliefs, *, late: bool = False) -> Iterator[Move]:
    """For each callee: inline it everywhere or nowhere, or flip one caller's calls, or one call.

    The functions of a family always move together, so that they go on being folded into one.
    """

    def move(flips: Sequence[Flip], callee_change: float) -> Move:
        mean, variance = beliefs.estimate(flips)
        if callee_change > 0:
            # The callee's body is about what one call had added, however large that turns out.
            copies = sum(flip.copies for flip in flips)
            callee_change = max(callee_change, -_LEAST_BODY * mean / max(copies, 1))
        whole = frozenset(flip.callee for flip in flips) if callee_change else frozenset[str]()
        return Move(flips, Estimate(mean + callee_change, variance), whole)

    family = families.of(program)
    for (_, inlined), pairs in _group_calls(program, family, late).items():
        inline, callees = not inlined, list(dict.fromkeys(callee for _, callee in pairs))
        size = sum(map(program.size, callees))
        flips = [calls.flip(*pair, inline, late) for pair, calls in pairs.items()]
        by_caller = collections.defaultdict(list)
        for flip in flips:
            if flip.copies:
                by_caller[family.get(flip.caller, flip.caller)].append(flip)
        price = 0.0  # Of the callee itself, if this brings it back.
        if inline:
            pinned = any(c.pinned for name in callees for c in program.kept.get(name, {}).values())
            if size and not pinned and beliefs.stuck.isdisjoint(callees):
                # A call that a caller declines comes up again in each of its hosts.
                yield move([f._replace(copies=pairs[f[:2]].direct) for f in flips], -size)
                if len(by_caller) == 1 and all(len(c.occurrences) <= 1 for c in pairs.values()):
                    continue
        elif by_caller and not size:
            growth = next(iter(by_caller.values()))[0].growth
            guess = max(growth * 1.1 + _CALL_BYTES, 0) + _least_bytes(program)
            price = sum(beliefs.sizes.get(name, guess / len(callees)) for name in callees)
            if len(by_caller) > 1:
                yield move(flips, price)
        for own in by_caller.values():
            first = pairs[own[0][:2]]
            if inline and not any(pairs[flip[:2]].direct for flip in own):
                continue
            yield move(own, price)
            if len(first.occurrences) > 1 and (*own[0][:2], EVERY) in beliefs.measured:
                for index in first.occurrences:
                    copies = (pairs[flip[:2]].occurrences.get(index, 0) for flip in own)
                    ones = zip(own, copies, strict=True)
                    yield move([f._replace(occurrence=index, copies=n) for f, n in ones], price)


@functools.lru_cache(maxsize=1)
def _least_bytes(program: Program) -> float:
    """What even an empty function costs, with its unwind entry."""
    kept = (each for copies in program.kept.values() for each in copies.values())
    return min((each.size for each in kept if each.is_function and not each.twins), default=0)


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
                copies = max(program.all_copies.get(callee, 0), 1)
                mean += beliefs.estimate([flip]).mean * added / copies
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


def _group_calls(
    program: Program, family: Mapping[str, str], late: bool
) -> dict[tuple[str, bool], dict[tuple[str, str], _Calls]]:
    """By the callee's family and the present decision, and then by caller and callee."""
    groups = collections.defaultdict[tuple[str, bool], dict[tuple[str, str], _Calls]](dict)
    for module in [LINK] if late else program.modules:
        outcome, all_copies = program.modules[module], program.copies[module]
        for caller, sites in outcome.sites.items():
            copies = all_copies.get(caller, 0)
            own = program.kept.get(caller, {}).get(module)
            direct = 1 / max(len(own.twins), 1) if own else 0
            seen: dict[str, int] = {}
            for callee, inlined, growth, fixed, *_ in sites:
                if fixed or callee == caller:
                    continue
                occurrence = seen[callee] = seen.get(callee, -1) + 1
                pairs, pair = groups[family.get(callee, callee), inlined], (caller, callee)
                calls = pairs.get(pair) or pairs.setdefault(pair, _Calls())
                # Before LTO a declined call is only put off, and it counts at the link.
                if copies and (inlined or not outcome.passed_on):
                    calls.occurrences[occurrence] = calls.occurrences.get(occurrence, 0) + copies
                    calls.direct += direct
                    calls.growth += growth * copies
    return groups
