"""Departures from a policy's own best build, chosen so that their effects can be told apart.

A policy that samples every call changes most functions in several ways at once, and a good change
then shares the blame for a bad one. Here each function gets one change at most, as in the search.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple, Self

import numpy as np

from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.account import Claims
from compiler_rl.credit.comparison import Built
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor
from compiler_rl.policy.portable import Head, PortablePolicy
from compiler_rl.policy.table import Table, TablePolicy
from compiler_rl.problems.episode import Episode
from compiler_rl.problems.inlining.compilation import Output
from compiler_rl.problems.inlining.measurement import Measurement, Move
from compiler_rl.problems.inlining.single_moves import Planner


class _Move(NamedTuple):
    turn: float  # When it comes up, if the policy samples once in each unit of time.
    steps: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Base:
    """A network's best build of a module, with what all its variations need to know."""

    network: PortablePolicy
    measurement: Measurement
    episode: Episode

    @functools.cached_property
    def built(self) -> Built:
        return Built(self.measurement.stages, {})

    @functools.cached_property
    def scores(self) -> np.ndarray:
        return self.network.outputs(self.network.normaliser(self.episode.observations))

    @functools.cached_property
    def planner(self) -> Planner:
        return Planner(self.built, self.episode.observations, self.scores)


@dataclasses.dataclass(frozen=True, eq=False)
class Variation:
    """A policy for one play, with a table for each of its compiles and for its link."""

    problem = "inlining"

    network: PortablePolicy
    tables: Mapping[str, Table]
    compiles: Mapping[str, Output]  # Those that it would only repeat.
    reopened: Set[str]  # The callees at whose later calls the network is asked again.

    @classmethod
    def flipping(cls, base: Base, flipped: Set[int], reopened: Set[int] = frozenset()) -> Self:
        """Repeats `base`, but for the decisions with these numbers."""
        built, compiles, callees = base.built, dict(base.measurement.compiles), set()
        tables = collections.defaultdict[str, Table](dict)
        for (stage, caller, callee), numbers in built.numbers.items():
            kept = [each for each in numbers if each not in reopened]
            if kept:
                answers = (built.decisions[each].answer != (each in flipped) for each in kept)
                tables[stage][caller, callee] = list(answers)
            if len(kept) < len(numbers):
                callees.add(callee)
            if not flipped.isdisjoint(numbers):
                compiles.pop(stage, None)
        return cls(base.network, dict(tables), compiles, callees)

    @classmethod
    def making(cls, base: Base, moves: Sequence[Move]) -> Self:
        flipped = {step for each in moves for step in each.flipped}
        return cls.flipping(base, flipped, {step for each in moves for step in each.reopened})

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.network.metadata

    def of(self, stage: str) -> TablePolicy:
        return TablePolicy(
            network=self.network, table=self.tables.get(stage, {}), reopened=self.reopened
        )

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        raise TypeError("Each stage has an actor of its own.")


def vary(base: Base, seed: int) -> Variation:
    """Repeats `base` but for some moves."""
    built, policy, scores = base.built, base.network, base.scores
    answers = np.array([step.answer for step in built.decisions])
    chances, random = _chances(policy, scores, answers), np.random.default_rng(seed)
    moves = [*_moves(_families(built, scores), answers, chances, random)]
    claims, flipped = Claims(), list[int]()
    for number, (turn, steps) in enumerate(sorted(moves, key=lambda move: move.turn)):
        if number and turn > 1:
            break
        calls = [built.decisions[each] for each in steps]
        hosts = {host for call in calls for host in built.hosts(call.caller)}
        callees = {source_name(call.callee) for call in calls}
        if claims.allow(hosts, callees):
            claims.add(hosts, callees)
            flipped += steps.tolist()
    return Variation.flipping(base, set(flipped))


def _chances(policy: PortablePolicy, scores: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """By decision, how likely the policy is to sample the other answer."""
    if policy.head == Head.Q:
        return np.full(len(answers), policy.exploration.epsilon / 2)
    lead = (scores[:, 1] - scores[:, 0]).astype(float)
    return np.exp(-np.logaddexp(0, np.where(answers, lead, -lead)))


def _families(built: Built, scores: np.ndarray) -> Sequence[list[int]]:
    """The decisions that move together: a callee's, and those of callees that look the same.

    A body goes only if all its calls are inlined, and twins stay folded only if they change alike.
    """
    by_callee = collections.defaultdict[tuple[bool, str], list[int]](list)
    for (stage, caller, callee), numbers in built.numbers.items():
        if callee != caller:
            free = (each for each in numbers if not built.decisions[each].protected)
            by_callee[stage == LINK, callee].extend(free)
    families = collections.defaultdict[object, list[int]](list)
    for (is_late, _), numbers in by_callee.items():
        if numbers:
            families[is_late, np.sort(scores[numbers, 1]).tobytes()] += numbers
    return list(families.values())


def _moves(
    families: Sequence[list[int]],
    answers: np.ndarray,
    chances: np.ndarray,
    random: np.random.Generator,
) -> Iterator[_Move]:
    """For each family, one move that inlines more of its calls, and one that inlines fewer."""
    for family in map(np.array, families):
        for steps in (family[answers[family]], family[~answers[family]]):
            if len(steps) and (most := chances[steps].max()):
                drawn = steps[chances[steps] >= random.uniform(0, most)]
                yield _Move(random.exponential() / most, drawn)
