"""Choosing the experiments for one pass over the program.

A function's size can judge one experiment per compile. So functions are the scarce thing, and they
go to the moves that promise most per function. Moves that are all but sure may share them.
"""

import math
import random
from collections.abc import Iterable, Set

from compiler_rl.credit.account import Claims
from compiler_rl.credit.program import Program
from compiler_rl.search.levers.inlining import moves
from compiler_rl.search.levers.inlining.beliefs import Beliefs
from compiler_rl.search.levers.inlining.moves import Move

_SURE = 1.0  # A sure move's expected saving is at least this many deviations.
_LEAST_PROMISE = 0.005  # Bytes.
_PAIR_DISCOUNT = 0.3  # The interplay of two moves is less often a saving than a loss.
_COPY_DISCOUNT = 0.4  # So is the surprise from one more copy of a function that stays.


def plan(
    program: Program,
    beliefs: Beliefs,
    chance: random.Random,
    *,
    late: bool = False,
    busy: Set[tuple[str, str]] = frozenset(),
    blind: bool = False,
) -> list[Move]:
    """Moves that can be tried in one compile of each module and still be told apart.

    With `late`, they change only the decisions of the LTO link. They leave alone the pairs of
    caller and callee in `busy`, which another build is trying. With `blind`, they are drawn
    at random, so that a learner also hears of moves that promise nothing.
    """
    singles = list(moves.single_moves(program, beliefs, late=late))
    if blind:
        ranked = _ranked(singles, -math.inf, program, beliefs, chance)
        ranked = [(move, hosts, False) for move, hosts, _ in chance.sample(ranked, len(ranked))]
    else:
        pairs_of_moves = moves.paired_moves(singles, program, beliefs, chance)
        ranked = _ranked([*singles, *pairs_of_moves], _LEAST_PROMISE, program, beliefs, chance)
        # A first guess can be far off, as for inline assembly. So in the end all gets its turn.
        ranked = ranked or _ranked(singles, -math.inf, program, beliefs, chance)
    chosen = []
    by_sure, by_unsure = Claims(), Claims()
    whole, pairs = set[str](), set(busy)
    for move, hosts, sure in ranked:
        callees = {flip.callee for flip in move.flips}
        if (
            by_unsure.allow(hosts, callees)
            and (sure or by_sure.allow(hosts, callees))
            and callees.isdisjoint(whole)
            and move.whole.isdisjoint(by_sure.callees)
            and move.whole.isdisjoint(by_unsure.callees)
            and pairs.isdisjoint(flip[:2] for flip in move.flips)
        ):
            chosen.append(move)
            (by_sure if sure else by_unsure).add(hosts, callees)
            whole |= move.whole
            pairs.update((flip.caller, flip.callee) for flip in move.flips)
    return chosen


def _ranked(
    offers: Iterable[Move], least: float, program: Program, beliefs: Beliefs, chance: random.Random
) -> list[tuple[Move, frozenset[str], bool]]:
    """Each move, the functions that it changes and whether it is sure; the best come first."""
    emitted = set(program.sizes)
    ranked = []
    for move in offers:
        saving = _saving(move, beliefs)
        if saving > least and (tries := beliefs.tries(move.flips)) < math.inf:
            first, *rest = (program.hosts.of(flip.caller) for flip in move.flips)
            hosts = first.union(*rest) if rest else first
            promise = saving / max(len(hosts & emitted), 1) / (1 + tries) ** 2
            ranked.append((promise * chance.uniform(1, 1.3), move, hosts, _is_sure(move, tries)))
    ranked.sort(key=lambda entry: -entry[0])
    return [entry[1:] for entry in ranked]


def _saving(move: Move, beliefs: Beliefs) -> float:
    """What trying `move` is expected to save. The model has a say until it has been measured."""
    own = move.estimate.expected_saving() * _discount(move)
    if move.paired or any((*flip[:2], flip.occurrence) in beliefs.measured for flip in move.flips):
        return own
    guess = beliefs.guesses.saving(move.flips, is_whole=bool(move.whole))
    return own if guess is None else math.sqrt(guess * max(own, 2 * _LEAST_PROMISE))


def _discount(move: Move) -> float:
    if move.paired:
        return _PAIR_DISCOUNT
    return _COPY_DISCOUNT if move.flips[0].inline and not move.whole else 1


def _is_sure(move: Move, tries: float) -> bool:
    mean, variance = move.estimate
    return not (tries or move.paired) and -mean > _SURE * math.sqrt(variance) + 1
