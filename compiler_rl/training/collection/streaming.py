"""Batches for a cluster: results in the order in which they finish, if they are fresh enough."""

import dataclasses
import itertools
import queue
from collections.abc import Mapping
from concurrent.futures import Future

import gin

from compiler_rl.collect.collector import Collector, Pending
from compiler_rl.problems.episode import ModuleResult
from compiler_rl.settings import require_at_least
from compiler_rl.training.collection.batches import Batching, RequestBatch

# An iteration asks for as many request batches as its workers need. Numbering those from the
# iteration keeps seeds and episode ids from repeating when a run is resumed.
_NUMBERS_PER_ITERATION = 1_000_000


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Streaming:
    max_staleness: int = 8  # Episodes of a policy more updates behind than this are dropped.
    # An update takes this many modules per worker, or Batching.modules if that is more. With a
    # fixed batch, updates would come ever faster as a cluster grows, and all would be stale.
    modules_per_worker: int = 2

    def __post_init__(self) -> None:
        require_at_least("Streaming", 0, **vars(self))


class StreamingBatches:
    """No slow module or lost worker holds up an update, so runs do not repeat exactly."""

    repeats_exactly = False

    def __init__(
        self,
        collector: Collector,
        request: RequestBatch,
        first: int,
        batching: Batching,
        settings: Streaming,
    ) -> None:
        self._collector = collector
        self._request = request
        self._iteration = first
        self._settings, self._batching = settings, batching
        self._untaken: dict[Future[ModuleResult], Pending] = {}
        self._finished = queue.SimpleQueue[Future[ModuleResult]]()
        self._statistics: dict[str, float] = {}

    def next(self, version: int, last: int | None) -> list[ModuleResult]:
        numbers = itertools.count(self._iteration * _NUMBERS_PER_ITERATION)
        results: list[ModuleResult] = []
        dropped = oldest = 0
        while True:
            workers = max(self._collector.executor.workers, 1)
            size = max(self._batching.modules, self._settings.modules_per_worker * workers)
            # Only this thread can ask for more, so the queue must outlast the coming update.
            wanted = self._batching.policy_lag * size + workers
            if last is not None:
                wanted = min(wanted, (last + 1 - self._iteration) * size - len(results))
            while len(self._untaken) < wanted:
                self._submit(next(numbers))
            if len(results) >= size:
                break
            pending = self._untaken.pop(self._finished.get())
            result = pending.result()
            staleness = max((version - play.version for play in pending.request.plays), default=0)
            if result.failure or staleness <= self._settings.max_staleness:
                results.append(result)
                oldest = max(oldest, 0 if result.failure else staleness)
            else:
                dropped += sum(len(rollout.episodes) for rollout in result.rollouts)
        self._iteration += 1
        self._statistics = {"workers": workers, "staleness": oldest, "dropped_episodes": dropped}
        return results

    def statistics(self) -> Mapping[str, float]:
        """Of the latest batch."""
        return self._statistics

    def close(self) -> None:
        for future in self._untaken:
            future.cancel()

    def _submit(self, number: int) -> None:
        for pending in map(self._collector.submit, self._request(number)):
            self._untaken[pending.future] = pending
            pending.future.add_done_callback(self._finished.put)
