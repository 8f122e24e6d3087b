"""The inlining reward: bytes of the linked program, credited per function.

A decision earns the bytes that it saved against the other rollouts, by the account that the search
keeps too. Mergeable functions count at their share by the census.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compiler_rl import progress
from compiler_rl.binary.size.placement import Placement
from compiler_rl.credit import comparison
from compiler_rl.problems.episode import Episode, ModuleResult, flipped
from compiler_rl.problems.inlining import census
from compiler_rl.problems.inlining.census import Census
from compiler_rl.problems.inlining.measurement import Measurement, Move
from compiler_rl.storage.archive import Arrays

MOST_LEADERS = 3  # The others of a move would only repeat what these teach.


class _Prepared(NamedTuple):
    compared: comparison.Comparison
    mergeable: np.ndarray  # The columns of the functions that other modules may have too,
    keys: np.ndarray  # and what the census knows them by.
    is_named: bool  # Without names, all call sites of a rollout look like one.
    moves: Sequence[Sequence[Move]]  # Of each variation, if they were played for those.
    hosts: Mapping[int, list[int]]  # By leader of a move, the columns of the code that it is in.


class LinkAwareReward:
    def __init__(
        self,
        placements: Mapping[tuple[str, str], Placement] | None = None,
        census: Census | None = None,
    ) -> None:
        """`placements` are by program and module. The others are as in the stand-in link."""
        self._placements = placements or {}
        self._census = census or _census_of(self._placements)
        self._warned = False

    def preparation(self, program: str, module: str) -> Callable[[ModuleResult], ModuleResult]:
        """See `problems.problem.PreparedReward`."""
        return functools.partial(_with_credit, self._placements.get((program, module), Placement()))

    def assign(self, result: ModuleResult) -> list[Episode]:
        if result.prepared is None:
            result = self.preparation(result.program, result.name)(result)
        assert isinstance(result.prepared, _Prepared)
        compared, mergeable, keys, is_named, moves, hosts = result.prepared
        if not is_named:
            self._warn_of_missing_names(result.label)
        held = (compared.sizes[:, mergeable] > 0).mean(axis=0) >= 0.5
        weights = np.ones(compared.sizes.shape[1])
        weights[mergeable] = self._census.weigh(result.label, keys, held)
        sizes = compared.sizes * weights
        if moves:
            (base,) = result.rollouts[0].episodes
            shares = {step: min(weights[own].sum(), 1) if own else 1 for step, own in hosts.items()}
            return [base, *_measured(base, moves, compared.savings(sizes), shares)]
        outcomes = zip(result.rollouts, compared.credit(sizes), sizes.sum(axis=1), strict=True)
        return [
            dataclasses.replace(episode, rewards=credit.astype(np.float32), cost=float(cost))
            for rollout, credit, cost in outcomes
            for episode in rollout.episodes
        ]

    def state(self) -> Arrays:
        return self._census.state()

    def restore(self, state: Arrays) -> None:
        self._census.restore(state)

    def _warn_of_missing_names(self, module: str) -> None:
        if not self._warned:
            self._warned = True
            progress.say(
                f"Warning: the channel did not name the call sites of {module}. In such modules, "
                "the decisions share one reward, which teaches less. The plugin always has the "
                "names; run `compiler-rl setup`."
            )


def _census_of(placements: Mapping[tuple[str, str], Placement]) -> Census:
    return Census(
        {
            f"{program}/{module}": census.keys(program, [*each.mergeable])
            for (program, module), each in placements.items()
        }
    )


def _measured(
    base: Episode,
    moves: Sequence[Sequence[Move]],
    savings: Iterable[np.ndarray],
    shares: Mapping[int, float],
) -> Iterator[Episode]:
    worth = [
        (step, saved[move.steps].sum() / len(move.leaders))
        for own, saved in zip(moves, savings, strict=True)
        for move in own
        for step in move.leaders[:MOST_LEADERS]
    ]
    if worth:
        steps, saved = map(np.array, zip(*worth, strict=True))
        own = np.array([shares[step] for step in steps])
        yield dataclasses.replace(flipped(base, steps, saved), shares=own)


def _hosts_of(
    moves: Sequence[Sequence[Move]], base: comparison.Built, functions: Sequence[str]
) -> dict[int, list[int]]:
    column = {name: number for number, name in enumerate(functions)}
    leaders = {step for own in moves for move in own for step in move.leaders[:MOST_LEADERS]}
    hosts = {step: base.hosts(base.decisions[step].caller) for step in leaders}
    return {
        step: sorted(column[name] for name in own & column.keys()) for step, own in hosts.items()
    }


def _with_credit(placement: Placement, result: ModuleResult) -> ModuleResult:
    """`result` with its credit in place of the decisions and objects that it is traced from."""
    measurements: list[Measurement] = [rollout.measurement for rollout in result.rollouts]
    moves = [each.moves for each in measurements if each.moves is not None]
    # A policy that learns a move makes it in every module.
    placement = placement._replace(moves_together=bool(moves))
    known = set[str]().union(*(each.names for each in measurements))
    builds = [comparison.Built(each.stages, each.costs(placement, known)) for each in measurements]
    functions = list(dict.fromkeys(name for each in builds for name in each.costs))
    weak = {name for each in builds for name, cost in each.costs.items() if cost.mergeable}
    columns = [number for number, name in enumerate(functions) if name in weak]
    is_varied = result.rollouts[-1].is_variation
    prepared = _Prepared(
        comparison.compare(builds, functions, with_first_only=is_varied),
        np.array(columns, int),
        census.keys(result.program, [functions[number] for number in columns]),
        is_named="" not in known,
        moves=moves,
        hosts=_hosts_of(moves, builds[0], functions),
    )
    rollouts = tuple(
        dataclasses.replace(each, measurement=Measurement(flash_bytes=each.measurement.flash_bytes))
        for each in result.rollouts
    )
    return dataclasses.replace(result, rollouts=rollouts, prepared=prepared)
