"""The client's side: an `Executor` whose tasks go to a Dask scheduler."""

import asyncio
import contextlib
import itertools
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, Self

import distributed

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.collect.cluster import connection, station
from compiler_rl.collect.cluster.parcel import Packer, Parcel
from compiler_rl.collect.cluster.roster import Roster
from compiler_rl.collect.cluster.settings import Cluster, Scheduler
from compiler_rl.collect.executor import R, T, WorkerLost
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.episode import Workspace

_POLL_SECONDS = 0.5
_CLOSING_SECONDS = 5
_DEFAULTS = Cluster()


class DaskExecutor:
    """A context manager; leaving it cancels what is under way and leaves the cluster running.

    The Dask client lives on an event loop of its own, as does all that is private here.
    """

    def __init__(
        self, toolchain: Toolchain, scheduler: Scheduler, settings: Cluster = _DEFAULTS
    ) -> None:
        self.toolchain = toolchain
        self.plugin = route.plugin_for(toolchain.clang)
        self.workers = 0
        self.bytes_delivered = 0  # Of modules and policies.
        self._scheduler = scheduler
        self._wait_seconds = settings.wait_seconds
        self._terms = station.Terms(
            toolchain,
            station.release(),
            settings.cache_megabytes * 2**20,
            self.plugin and self.plugin.identity,
        )
        self._topic = f"compiler-rl-{uuid.uuid4().hex}"
        self._numbers = itertools.count()
        self._packer = Packer()
        self._under_way: dict[str, tuple[Parcel, distributed.Future]] = {}
        self._coroutines: set[asyncio.Task[Any]] = set()
        self._client: distributed.Client | None = None
        self._failure: Error | None = None
        self._closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        # What goes wrong is raised or said here, without Dask's tracebacks beside it.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._start(self._open()).result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def submit(
        self, function: Callable[[T, Workspace], R], task: T, paths: Mapping[str, Path]
    ) -> Future[R]:
        return self._start(self._run(function, task, paths))

    def _start(self, coroutine: Coroutine[Any, Any, R]) -> Future[R]:
        with self._lock:
            if not self._closed:
                return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        coroutine.close()
        future = Future[R]()
        future.cancel()
        return future

    def _track(self) -> None:
        """Has the running coroutine cancelled on closing."""
        coroutine = asyncio.current_task()
        assert coroutine
        self._coroutines.add(coroutine)
        coroutine.add_done_callback(self._coroutines.discard)

    async def _open(self) -> None:
        self._track()
        self._client = client = await connection.connect(self._scheduler)
        client.subscribe_topic(self._topic, self._on_request)
        roster = Roster(client, self._terms)
        await roster.refresh()
        if roster.refusals and not roster.threads:
            raise InputError(
                f"No worker of the cluster can be used. {next(iter(roster.refusals.values()))}"
            )
        self.workers = sum(roster.threads.values())
        self._start(self._watch(roster))

    async def _close(self) -> None:
        # Dask's own coroutines leave timers behind, of which asyncio would complain.
        self._loop.set_exception_handler(lambda loop, context: None)
        for coroutine in self._coroutines:
            coroutine.cancel()
        await asyncio.gather(*self._coroutines, return_exceptions=True)
        if self._client:
            with contextlib.suppress(OSError):
                await asyncio.wait_for(self._client.close(), _CLOSING_SECONDS)
        for leftover in (leftovers := asyncio.all_tasks() - {asyncio.current_task()}):
            leftover.cancel()
        if leftovers:
            await asyncio.wait(leftovers, timeout=_CLOSING_SECONDS)

    async def _run(
        self, function: Callable[[T, Workspace], R], task: T, paths: Mapping[str, Path]
    ) -> R:
        """However often Dask or this loop starts the task, there is one result."""
        self._track()
        assert self._client
        parcel, resource = self._packer.pack(function, task, paths), self._terms.resource
        while not self._failure:
            key = f"compile-{self._topic[-32:]}-{next(self._numbers)}"
            arguments = (resource, self._topic, key, parcel.call, [*parcel.contents])
            try:
                future = self._client.submit(
                    station.execute, *arguments, key=key, resources={resource: 1}, fifo_timeout=0
                )
                self._under_way[key] = (parcel, future)
                return pickle.loads(await future)
            except distributed.KilledWorker:
                raise WorkerLost("its Dask worker died each time that it was tried") from None
            except (CancelledError, distributed.comm.CommClosedError):
                await asyncio.sleep(_POLL_SECONDS)  # `_watch` finds out whether all is lost.
            finally:
                if entry := self._under_way.pop(key, None):
                    entry[1].release()
        raise self._failure

    def _on_request(self, event: tuple[float, dict[str, Any]]) -> None:
        self._start(self._deliver(**event[1]))

    async def _deliver(self, worker: str, key: str, digests: list[str]) -> None:
        self._track()
        if key not in self._under_way or not self._client:
            return
        parcel, contents = self._under_way[key][0], {}
        for digest in digests:
            with contextlib.suppress(OSError):  # The worker fails the task for what is missing.
                contents[digest] = parcel.read(digest)
        self.bytes_delivered += sum(map(len, contents.values()))
        arguments = (self._terms.resource, key, contents)
        await self._client.run(station.deliver, *arguments, workers=[worker], on_error="ignore")

    async def _watch(self, roster: Roster) -> None:
        """Keeps the roster up to date, and fails every task once none can finish."""
        self._track()
        try:
            while True:
                if not roster.threads:
                    await self._wait_for_workers(roster)
                self.workers = sum(roster.threads.values())
                await asyncio.sleep(_POLL_SECONDS)
                await self._refresh(roster)
        except Error as error:
            self._failure = error
        except Exception as error:  # Dask raises all sorts once its connection has gone.
            self._failure = Error(
                f"Lost the Dask scheduler at {self._scheduler.address} "
                f"({type(error).__name__}). Start it and this command again; a training run "
                "resumes from its checkpoint."
            )
        self._withdraw()

    async def _wait_for_workers(self, roster: Roster) -> None:
        self.workers, address = 0, self._scheduler.address
        progress.say(f"Waiting for a worker. Start one with `dask worker {address}`.")
        deadline = time.monotonic() + self._wait_seconds
        while not roster.threads:
            if time.monotonic() > deadline:
                raise Error(
                    f"The cluster at {address} had no usable worker for {self._wait_seconds:g} s. "
                    "Start workers, or raise the gin setting Cluster.wait_seconds."
                )
            await asyncio.sleep(_POLL_SECONDS)
            await self._refresh(roster)

    async def _refresh(self, roster: Roster) -> None:
        # Dask looks at a task that has no worker when one joins, which is before its admission.
        if await roster.refresh():
            self._withdraw()

    def _withdraw(self) -> None:
        """Takes every task back from the scheduler. `_run` then submits it anew, or fails."""
        for _, future in self._under_way.values():
            future.release()
