"""For benchmarks/training_cost.py: where the CPU time of the learner's process goes."""

import collections
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from compiler_rl.agents.model import Model
from compiler_rl.collect.cluster.executor import DaskExecutor
from compiler_rl.training.collection.experience import Experience
from compiler_rl.training.learners.on_policy import OnPolicy

_CLIENT = "Dask's client: sending tasks, receiving and unpickling results"
_PARTS = {
    "rewards": (Experience, "absorb"),
    "selecting and normalising steps": (OnPolicy, "_select"),
    "gradient steps": (Model, "train"),
    "the window, batching and statistics": (OnPolicy, "update"),
}


class Profile:
    def __init__(self, executor: DaskExecutor) -> None:
        assert executor._thread.ident
        self._client_clock = time.pthread_getcpuclockid(executor._thread.ident)
        self._seconds = collections.defaultdict[str, float](float)

    def seconds(self) -> dict[str, float]:
        """CPU time so far, by part. The parts add up to that of the process."""
        parts = {_CLIENT: time.clock_gettime(self._client_clock)}
        parts |= {name: self._seconds[name] for name in _PARTS}
        rest = time.process_time() - sum(parts.values())
        return {**parts, "requests, validation, checkpoints and the rest": rest}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for name, (owner, method) in _PARTS.items():
                timed = self._timed(name, getattr(owner, method))
                stack.enter_context(mock.patch.object(owner, method, timed))
            yield

    def _timed(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*arguments: Any) -> Any:
            start = self._unclaimed()
            result = function(*arguments)
            self._seconds[name] += self._unclaimed() - start
            return result

        return timed

    def _unclaimed(self) -> float:
        """The time that no part has claimed. It counts TensorFlow's threads with their caller."""
        client = time.clock_gettime(self._client_clock)
        return time.process_time() - client - sum(self._seconds.values())
