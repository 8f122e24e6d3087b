import types
from concurrent.futures import Future

import pytest

from compiler_rl.collect.collector import Pending, Request
from compiler_rl.problems.episode import ModuleResult, Play, Rollout
from compiler_rl.training.collection.batches import Batching
from compiler_rl.training.collection.streaming import Streaming, StreamingBatches


class Stage:
    """A collector and learner in one. Tasks finish at once, all but those in `slow`."""

    def __init__(self, workers, slow=(), first=0, max_staleness=8):
        self.executor = types.SimpleNamespace(workers=workers)
        self.futures, self.taken, self.version = {}, [], 0
        self._slow = slow
        self.batches = StreamingBatches(
            self, self._request, first, Batching(), Streaming(max_staleness)
        )

    def _request(self, number):
        plays = [Play(version=self.version)]
        return [Request(None, f"{number}.{slot}", plays) for slot in range(Batching().modules)]

    def submit(self, request):
        assert request.module not in self.futures
        self.futures[request.module] = future = Future()
        if request.module not in self._slow:
            self.finish(request.module)
        return Pending(request, future)

    def finish(self, name, failure=None):
        rollouts = () if failure else (Rollout(episodes=("one", "two"), measurement=None),) * 3
        result = ModuleResult(program="p", name=name, rollouts=rollouts, failure=failure)
        self.futures[name].set_result(result)

    def update(self, last=None):
        names = [result.name for result in self.batches.next(self.version, last)]
        self.taken += names
        self.version += 1
        return names


def test_late_results_hold_nothing_up_and_stale_ones_are_dropped_and_counted():
    stage = Stage(2, slow=("0.0", "0.1", "0.2", "0.3"), max_staleness=4)
    stage.update()
    stage.finish("0.0")
    dropped = 0
    for iteration in range(10):
        if iteration == 4:
            stage.finish("0.1")
            stage.finish("0.2", failure="clang crashed")
        stage.update()
        dropped += stage.batches.statistics()["dropped_episodes"]
        assert stage.batches.statistics()["staleness"] <= 4
    assert {"0.0", "0.1", "0.2", "0.3"} & set(stage.taken) == {"0.0", "0.2"}
    assert dropped == 6
    assert len(set(stage.taken)) == len(stage.taken)
    stage.batches.close()
    assert stage.futures["0.3"].cancelled()


def test_the_queue_and_the_batch_follow_the_number_of_workers():
    stage = Stage(0)
    for workers, size in ((0, 8), (2, 8), (100, 200), (100, 200), (1000, 2000)):
        stage.executor.workers = workers
        assert len(stage.update()) == size
        queued = len(stage.futures) - len(stage.taken)
        assert size + workers <= queued <= size + workers + 8
        assert not stage.batches.statistics()["dropped_episodes"]


@pytest.mark.parametrize("workers", [2, 100])
def test_nothing_is_compiled_for_iterations_after_the_last(workers):
    stage = Stage(workers, first=5)
    for _ in range(3):
        stage.update(last=7)
    assert sorted(stage.taken) == sorted(stage.futures)


def test_a_resumed_run_asks_for_new_batches():
    before = Stage(100)
    before.update()
    before.update()
    after = Stage(100, first=2)
    after.update()
    assert not before.futures.keys() & after.futures.keys()
