"""What each decision saved, from several builds of the same code that decided differently.

The account of each pair of builds is kept as arrays over the functions. So it can be drawn up on
a worker, before the learner has said what share of each function the program pays.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compiler_rl.advisors.records import Decision
from compiler_rl.binary.size.linker import Cost
from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.account import Account
from compiler_rl.credit.program import Flip, Outcome, Program, Site, by_source_name
from compiler_rl.llvm.symbols import source_name

_DECIMALS = 4  # Shares are fractions, and a decision that changed nothing must earn exactly 0.

Stages = Mapping[str, Sequence[Decision]]  # By compile or link, in order. The last makes the code.


class Built:
    """One build, whose decisions are numbered through all its stages."""

    def __init__(self, stages: Stages, costs: Mapping[str, Cost]) -> None:
        self.costs = by_source_name(costs.items())
        self.decisions = [step for steps in stages.values() for step in steps]
        # By stage, caller and callee.
        self.numbers = collections.defaultdict[tuple[str, str, str], list[int]](list)
        plain, numbers, modules = functools.cache(source_name), itertools.count(), {}
        for stage, steps in stages.items():
            sites = collections.defaultdict[str, list[Site]](list)
            for step, number in zip(steps, numbers, strict=False):
                caller, callee = plain(step.caller), plain(step.callee)
                self.numbers[stage, caller, callee].append(number)
                sites[caller].append(Site(callee, step.inlined, growth=0))
            modules[stage] = Outcome({name: tuple(each) for name, each in sites.items()}, {})
        last = next(reversed(modules))
        modules[last] = dataclasses.replace(modules[last], functions=self.costs)
        self.program = Program(modules)

    def hosts(self, symbol: str) -> frozenset[str]:
        return self.program.hosts.of(source_name(symbol))


class _Pair(NamedTuple):
    first: int
    second: int
    # For each call that both came to and decided differently: its number in each, and its unit.
    steps: np.ndarray
    units: np.ndarray
    # Entry by entry: a unit answers for this share of the change in a function.
    owners: np.ndarray
    functions: np.ndarray
    shares: np.ndarray

    def savings(self, sizes: np.ndarray) -> np.ndarray:
        """By step, the bytes that the second build saved. They add up to all that it saved."""
        saved, counts = sizes[self.first] - sizes[self.second], np.bincount(self.units)
        changes = saved[self.functions] * self.shares
        by_unit = np.bincount(self.owners, changes, len(counts))
        # What no unit explains, such as outlined code, goes by how much code each has changed.
        moved = np.bincount(self.owners, np.abs(changes), len(counts))
        weights = moved if moved.any() else counts
        by_unit = by_unit + (saved.sum() - by_unit.sum()) * weights / weights.sum()
        return (by_unit / counts)[self.units]


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    sizes: np.ndarray  # In bytes, by build and function.
    _lengths: Sequence[int]
    _pairs: Sequence[_Pair]

    def credit(self, sizes: np.ndarray) -> list[np.ndarray]:
        """By build and decision, the mean bytes saved against the builds that it was compared with.

        `sizes` are this comparison's, each at the share that counts.
        """
        credit, compared = [np.zeros(length) for length in self._lengths], np.zeros(len(sizes))
        for pair in self._pairs:
            compared[[pair.first, pair.second]] += 1
            if len(pair.steps):
                savings = pair.savings(sizes)
                credit[pair.first][pair.steps[:, 0]] -= savings
                credit[pair.second][pair.steps[:, 1]] += savings
        means = (each / max(count, 1) for each, count in zip(credit, compared, strict=True))
        return [each.round(_DECIMALS) for each in means]

    def savings(self, sizes: np.ndarray) -> Iterator[np.ndarray]:
        """For each other build, by decision of the first, what changing that saved."""
        for pair in self._pairs:
            saved = np.zeros(self._lengths[0])
            if len(pair.steps):
                saved[pair.steps[:, 0]] = pair.savings(sizes)
            yield saved.round(_DECIMALS)


def compare(
    builds: Sequence[Built], functions: Sequence[str], *, with_first_only: bool = False
) -> Comparison:
    """Each of `builds` with each other. `functions` has all of theirs, in the order of `sizes`."""
    column = {name: number for number, name in enumerate(functions)}
    sizes = np.zeros((len(builds), len(column)))
    for row, built in enumerate(builds):
        sizes[row, [column[name] for name in built.costs]] = [c.size for c in built.costs.values()]
    numbers = itertools.combinations(range(len(builds)), 2)
    pairs = [_pair(*each, builds, column) for each in numbers if not (with_first_only and each[0])]
    return Comparison(sizes, [len(each.decisions) for each in builds], pairs)


def _pair(first: int, second: int, builds: Sequence[Built], column: Mapping[str, int]) -> _Pair:
    before, after = builds[first], builds[second]
    flipped = _differences(before, after)
    account = Account(before.program, after.program, list(flipped))
    steps = [
        (*step, number)
        for number, unit in enumerate(account.units)
        for flip in unit.flips
        for step in flipped[flip]
    ]
    entries = [
        (number, column[name], share)
        for number, unit in enumerate(account.units)
        for name, share in account.shares[unit].items()
        if name in column
    ]
    table = np.array(steps, int).reshape(-1, 3)
    owners, functions, shares = np.array(entries).reshape(-1, 3).T
    return _Pair(
        first, second, table[:, :2], table[:, 2], owners.astype(int), functions.astype(int), shares
    )


def _differences(before: Built, after: Built) -> dict[Flip, list[tuple[int, int]]]:
    """Each flip, with its decisions' numbers. A call that only one came to follows from these."""
    flipped = collections.defaultdict(list)
    for (stage, caller, callee), numbers in after.numbers.items():
        both = zip(before.numbers.get((stage, caller, callee), ()), numbers, strict=False)
        for occurrence, (old, new) in enumerate(both):
            if (inline := after.decisions[new].answer) != before.decisions[old].answer:
                flip = Flip(caller, callee, inline, occurrence, 1, 0, late=stage == LINK)
                flipped[flip].append((old, new))
    return flipped
