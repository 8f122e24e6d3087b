"""Variations that each measure what some single answers are worth.

An answer is worth the bytes that follow from it, and those depend on the answers after it. A callee
goes only if all its calls are inlined. So the first "no" to a callee is tried against inlining all
the rest. After a "yes" is taken back, the rest is either declined too or left to the policy, which
alone would never learn of a callee that it had always inlined.
"""

import collections
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.account import Claims
from compiler_rl.credit.comparison import Built
from compiler_rl.problems.inlining.measurement import Move

_LEAST_CHANCE = 0.01  # So that answers which the policy is sure of are put to the test too.
_MOST_OFFERS = 4000
_LINK_ONLY_SHARE = 0.7  # Of the variations of a link, as they need no compile.
# Calls with the same values are taken for the same call in twins, which must change together.
_LOOKS = (
    "ir_caller_bytes", "ir_callee_bytes", "ir_call_bytes", "ir_caller_twins", "ir_callee_twins",
    "caller_basic_block_count", "nr_ctant_params", "is_multiple_blocks",
)  # fmt: skip


class Planner:
    """For one base build, which has these `observations` and the policy's `scores` for them."""

    def __init__(self, built: Built, observations: np.ndarray, scores: np.ndarray) -> None:
        self._built, self._answers = built, [step.answer for step in built.decisions]
        self._sites = {n: site for site, numbers in built.numbers.items() for n in numbers}
        self._frees = (observations["ir_freed_bytes"].ravel() > 0).tolist()
        self._calls = collections.defaultdict[tuple[str, str], list[int]](list)
        for number, (stage, caller, callee) in sorted(self._sites.items()):
            if callee and callee != caller and not built.decisions[number].protected:
                self._calls[stage, callee].append(number)
        self._groups = self._alike(observations)
        lead = np.abs(scores[:, 1] - scores[:, 0]).astype(float)
        firsts = [group[0] for group in self._groups]
        # A function can measure one move in each build, so a move with many hosts is dear.
        hosts = np.array([len(self._hosts(group)) for group in self._groups])
        self._chances = (np.exp(-np.logaddexp(0, lead[firsts])) + _LEAST_CHANCE) / np.sqrt(hosts)
        self._is_late = np.array([self._sites[each][0] == LINK for each in firsts], bool)

    def plan(self, seed: int) -> list[Move]:
        """As many moves as can be told apart, the doubtful ones first."""
        random = np.random.default_rng(seed)
        order = np.argsort(random.exponential(size=len(self._groups)) / self._chances)
        if self._is_late.any() and random.random() < _LINK_ONLY_SHARE:
            order = order[self._is_late[order]]
        claims, taken, moves = Claims(), set[str](), []
        for group in (self._groups[each] for each in order[:_MOST_OFFERS]):
            callees = {self._sites[each][2] for each in group}
            if not (taken.isdisjoint(callees) and claims.allow(self._hosts(group[:1]), callees)):
                continue
            move = self._move(group, reopens=random.random() < 0.5)
            if claims.allow(hosts := self._hosts(move.steps), callees):
                claims.add(hosts, callees)
                # Two moves would share the body that goes or comes back.
                taken.update(self._sites[each][2] for each in move.leaders if self._frees[each])
                moves.append(move)
        return moves

    def _alike(self, observations: np.ndarray) -> list[list[int]]:
        """The copies of a call in several modules, and the same call in twins."""
        looks = np.hstack([observations[name].reshape(-1, 1) for name in _LOOKS])
        has_twins = (observations["ir_caller_twins"] + observations["ir_callee_twins"]).ravel() > 0
        groups = collections.defaultdict[object, list[int]](list)
        for (stage, _), numbers in self._calls.items():
            for number in numbers:
                site = self._sites[number]
                occurrence = self._built.numbers[site].index(number)
                where = (looks[number].tobytes(), len(numbers)) if has_twins[number] else site[1:]
                key = stage == LINK, self._answers[number], self._frees[number], where, occurrence
                groups[key].append(number)
        return list(groups.values())

    def _move(self, group: Sequence[int], *, reopens: bool) -> Move:
        leaders, flipped, reopened = list[int](), set(group), set[int]()
        for (stage, callee), own in self._by_callee(group):
            if stage != LINK:
                reopened.update(self._calls.get((LINK, callee), ()))
            if not self._frees[own[0]]:
                leaders += own
                continue
            leaders.append(own[0])
            later = [each for each in self._calls[stage, callee] if each > own[0]]
            if (answer := self._answers[own[0]]) and reopens:
                reopened.update(later)
            else:
                flipped.update(each for each in later if self._answers[each] == answer)
        return Move(tuple(leaders), frozenset(flipped - reopened), frozenset(reopened))

    def _by_callee(self, steps: Iterable[int]) -> Iterator[tuple[tuple[str, str], list[int]]]:
        found = collections.defaultdict[tuple[str, str], list[int]](list)
        for number in steps:
            found[self._sites[number][::2]].append(number)
        return iter(found.items())

    def _hosts(self, steps: Iterable[int]) -> set[str]:
        callers = {self._sites[each][1] for each in steps}
        return set[str]().union(*map(self._built.program.hosts.of, callers))
