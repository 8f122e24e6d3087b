"""An executor of worker processes on this machine.

They are fresh interpreters, so they share nothing with a learner that has loaded TensorFlow.
`multiprocessing` would import the parent's main module in each, and leave them running on SIGKILL.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from compiler_rl.advisors import route
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.collect.executor import R, T, WorkerLost
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.episode import Workspace
from compiler_rl.storage import scratch

_ATTEMPTS = 2
ONE_BLAS_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalExecutor:
    """A context manager; leaving it kills the workers and cancels what is waiting."""

    def __init__(
        self,
        toolchain: Toolchain,
        workers: int,
        find_plugin: Callable[[Path], Plugin | None] = route.plugin_for,
    ) -> None:
        self.toolchain = toolchain
        self.plugin = find_plugin(toolchain.clang)
        self.workers = workers
        self._jobs = queue.SimpleQueue[tuple[Future[Any], tuple[object, ...]] | None]()
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._lock = threading.Lock()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._scratch = self._cleanup.enter_context(scratch.directory())
        self._threads = [
            threading.Thread(target=self._feed, daemon=True) for _ in range(self.workers)
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
            for worker in self._processes:
                worker.kill()
            for _ in self._threads:
                self._jobs.put(None)
        for thread in self._threads:
            thread.join()
        self._cleanup.close()

    def submit(
        self, function: Callable[[T, Workspace], R], task: T, paths: Mapping[str, Path]
    ) -> Future[R]:
        future = Future[R]()
        with self._lock:
            if self._closed:
                future.cancel()
            else:
                workspace = Workspace(self.toolchain, paths, self._scratch, self.plugin)
                self._jobs.put((future, (function, task, workspace)))
        return future

    def _feed(self) -> None:
        """Passes jobs to one worker, and replaces the worker if it dies."""
        with contextlib.ExitStack() as running:
            worker = None
            while job := self._jobs.get():
                future, request = job
                if self._closed:
                    future.cancel()
                if not future.set_running_or_notify_cancel():
                    continue
                succeeded, value = False, WorkerLost("its worker process died")
                for _ in range(_ATTEMPTS):
                    try:
                        worker = worker or self._start(running)
                        succeeded, value = _exchange(worker, request)
                        break
                    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                        worker = None
                        with contextlib.suppress(BrokenPipeError):
                            running.close()
                    except Exception as error:  # Whoever waits for the future must hear of it.
                        value = error  # type: ignore[assignment]
                        break
                (future.set_result if succeeded else future.set_exception)(value)

    def _start(self, running: contextlib.ExitStack) -> subprocess.Popen[bytes]:
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        with self._lock:
            if self._closed:
                raise EOFError
            worker = running.enter_context(
                process.child(
                    [sys.executable, "-P", "-m", "compiler_rl.collect.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **ONE_BLAS_THREAD, "PYTHONPATH": path},
                )
            )
            self._processes = {each for each in self._processes if each.poll() is None} | {worker}
        return worker


def _exchange(worker: subprocess.Popen[bytes], request: object) -> Any:
    assert worker.stdin and worker.stdout
    worker.stdin.write(pickle.dumps(request))
    worker.stdin.flush()
    return pickle.load(worker.stdout)
