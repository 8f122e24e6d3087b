"""Keeping the workers busy while the learner works."""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Protocol

import gin

from compiler_rl.collect.collector import Collector, Pending, Request
from compiler_rl.errors import InputError
from compiler_rl.problems.episode import ModuleResult
from compiler_rl.settings import require_at_least, require_between

# The requests of batch number n, under the policy as it is when this is called.
RequestBatch = Callable[[int], list[Request]]


class Batches(Protocol):
    repeats_exactly: bool

    def next(self, version: int, last: int | None) -> list[ModuleResult]:
        """The results for the next update of policy `version`. `last` is the last batch wanted."""

    def statistics(self) -> Mapping[str, float]: ...

    def close(self) -> None:
        """Cancels what is under way."""


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Batching:
    modules: int = 8  # Per iteration.
    policy_lag: int = 1  # Batches submitted ahead. Raise either to feed more than 8 workers.
    # 0 counts every reward alike; 1 gives each program the same say, however small it is.
    program_balance: float = 0.0
    # By program, how many times more often than others it is drawn.
    emphasis: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        require_at_least("Batching", 1, modules=self.modules)
        require_at_least("Batching", 0, policy_lag=self.policy_lag)
        require_between("Batching", 0, 1, program_balance=self.program_balance)
        factors = self.emphasis.values() if isinstance(self.emphasis, Mapping) else [None]
        if not all(isinstance(each, int | float) and each > 0 for each in factors):
            raise InputError("Batching.emphasis must give factors above 0, as in {'app': 4}.")


class OrderedBatches:
    """Results in submission order at a fixed lag, so the number of workers changes nothing."""

    repeats_exactly = True

    def __init__(
        self, collector: Collector, request: RequestBatch, first: int, batching: Batching
    ) -> None:
        self._collector = collector
        self._request = request
        self._number = first
        self._lag = batching.policy_lag
        self._waiting = collections.deque[list[Pending]]()

    def next(self, version: int, last: int | None) -> list[ModuleResult]:
        while len(self._waiting) <= self._lag and (last is None or self._number <= last):
            self._waiting.append([*map(self._collector.submit, self._request(self._number))])
            self._number += 1
        results = [pending.result() for pending in self._waiting[0]]
        self._waiting.popleft()
        return results

    def statistics(self) -> Mapping[str, float]:
        return {}

    def close(self) -> None:
        for batch in self._waiting:
            for pending in batch:
                pending.future.cancel()
