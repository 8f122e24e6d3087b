"""Counting the time that a run takes, on every worker."""

import dataclasses
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from compiler_rl.collect.executor import Executor, R, T
from compiler_rl.problems.episode import ModuleResult, Workspace
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.run.summary import Summary


class Meter:
    """An executor that adds up the CPU time of the tasks that pass through it."""

    def __init__(self, executor: Executor) -> None:
        self.toolchain, self.plugin = executor.toolchain, executor.plugin
        self._executor = executor
        self._lock = threading.Lock()
        self._compiler_seconds = self._worker_seconds = 0.0
        self._start = time.process_time()

    @property
    def workers(self) -> int:
        return self._executor.workers

    @property
    def task_seconds(self) -> float:
        return self._compiler_seconds + self._worker_seconds

    def submit(
        self, function: Callable[[T, Workspace], R], task: T, paths: Mapping[str, Path]
    ) -> Future[R]:
        future = self._executor.submit(function, task, paths)
        future.add_done_callback(self._count)
        return future

    def clock_for(self, summary: Summary, budget: Budget) -> Callable[[], None]:
        before = dataclasses.replace(summary)

        def tick() -> None:
            python = time.process_time() - self._start + self._worker_seconds
            summary.wall_seconds = before.wall_seconds + budget.elapsed()
            summary.compiler_seconds = before.compiler_seconds + self._compiler_seconds
            summary.cpu_seconds = before.cpu_seconds + self._compiler_seconds + python

        return tick

    def _count(self, future: Future[Any]) -> None:
        if not future.cancelled() and not future.exception():
            result = future.result()
            if isinstance(result, ModuleResult):
                with self._lock:
                    self._compiler_seconds += result.compiler_seconds
                    self._worker_seconds += result.worker_seconds
