"""What runs in a Dask worker.

Each of the worker's threads hands its task to a process of a `LocalExecutor`. So the threads do not
compete for Python's lock, and a task's CPU time is its own.
"""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import hashlib
import logging
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import distributed

import compiler_rl
from compiler_rl.advisors.plugin import library
from compiler_rl.collect.cluster import parcel
from compiler_rl.collect.cluster.store import Store
from compiler_rl.collect.executor import WorkerLost
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import toolchain
from compiler_rl.storage import cache, scratch

_DELIVERY_SECONDS = 300


@functools.cache
def release() -> str:
    """A digest of compiler-rl's code on this machine. Two checkouts can have one version number."""
    digest, root = hashlib.sha256(), Path(compiler_rl.__file__).parent
    for path in sorted(root.rglob("*.py")):
        digest.update(ascii((path.relative_to(root).as_posix(), path.read_text("utf-8"))).encode())
    return digest.hexdigest()[:12]


@dataclasses.dataclass(frozen=True)
class Terms:
    """What a run asks of a worker."""

    toolchain: toolchain.Toolchain
    release: str
    cache_bytes: float
    plugin: str | None = None  # Its identity, if the run inlines through it.

    @property
    def resource(self) -> str:
        """The Dask resource that tasks require, and that only a suitable worker is given."""
        key = f"{self.release} {self.toolchain.identity} {self.plugin}".encode()
        return f"compiler-rl-{hashlib.sha256(key).hexdigest()[:12]}"


class Station(distributed.WorkerPlugin):
    """It outlives a run, so a resumed run finds its modules still there."""

    def __init__(
        self, tools: toolchain.Toolchain, plugin: library.Plugin | None, cache_bytes: float
    ) -> None:
        self._tools, self._plugin = tools, plugin
        self._cache_bytes = cache_bytes
        self._cleanup = contextlib.ExitStack()
        self._closed = False
        self.deliveries: dict[str, concurrent.futures.Future[Mapping[str, bytes]]] = {}

    def setup(self, worker: distributed.Worker) -> None:
        self._worker = worker
        folder = self._cleanup.enter_context(
            tempfile.TemporaryDirectory(dir=worker.local_directory, ignore_cleanup_errors=True)
        )
        self.store = Store(Path(folder), self._cache_bytes)
        self._executor = self._cleanup.enter_context(
            LocalExecutor(self._tools, worker.state.nthreads, lambda clang: self._plugin)
        )
        # Dask's nanny sets this for Dask's own sake. It makes clang return memory at every turn.
        os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)
        logging.getLogger("distributed.worker").addFilter(_is_not_a_delivery)

    def teardown(self, worker: distributed.Worker) -> None:
        self._closed = True
        self._cleanup.close()

    def run(self, topic: str, key: str, call: bytes, digests: Sequence[str]) -> bytes:
        try:
            with self.store.holding(digests, lambda some: self._fetch(topic, key, some)) as paths:
                result = self._executor.submit(parcel.run, call, paths).result()
        except InputError as error:  # It may be this worker alone that lacks a tool.
            raise InputError(f"On the worker {self._worker.address}: {error}") from None
        except OSError as error:
            if not self._closed:
                raise WorkerLost(f"the worker {self._worker.address} failed: {error}") from None
        except Exception:
            if not self._closed:
                raise
        if self._closed:  # The worker is leaving and has killed the compile: no fault of the task.
            raise distributed.Reschedule
        return result

    def _fetch(self, topic: str, key: str, digests: list[str]) -> Mapping[str, bytes]:
        self.deliveries[key] = delivery = concurrent.futures.Future[Mapping[str, bytes]]()
        try:
            request = {"worker": self._worker.address, "key": key, "digests": digests}
            self._worker.log_event(topic, request)
            deadline = time.monotonic() + _DELIVERY_SECONDS
            while self._is_wanted(key) and time.monotonic() < deadline:
                with contextlib.suppress(TimeoutError):
                    return delivery.result(timeout=0.2)
            raise WorkerLost("its files did not reach the worker")
        finally:
            del self.deliveries[key]

    def _is_wanted(self, key: str) -> bool:
        """Dask cannot stop a running task, such as one that waits for a client that was killed."""
        task = self._worker.state.tasks.get(key)
        return not self._closed and task is not None and task.state != "cancelled"


async def admit(terms: Terms, dask_worker: distributed.Worker) -> str | None:
    """Opens this worker to the run's tasks, or returns the reason for refusing it."""
    if release() != terms.release:
        return (
            f"it has other code of compiler-rl ({release()}) than the run ({terms.release}). "
            "Install the same there, and restart the worker"
        )
    try:
        tools = await asyncio.to_thread(_matching_toolchain, terms.toolchain)
        plugin = await asyncio.to_thread(library.build, tools) if terms.plugin else None
    except Error as error:
        return str(error).rstrip(".")
    if plugin and plugin.identity != terms.plugin:
        return f"its plugin is {plugin.identity}, and the run's is {terms.plugin}"
    await asyncio.to_thread(_tidy)
    if not (station := _station(dask_worker, terms.resource)):
        station = Station(tools, plugin, terms.cache_bytes)
        await dask_worker.plugin_add(station, terms.resource, catch_errors=False)
    station.store.max_bytes = terms.cache_bytes
    await dask_worker.set_resources(**{terms.resource: dask_worker.state.nthreads})
    return None


def execute(resource: str, topic: str, key: str, call: bytes, digests: Sequence[str]) -> bytes:
    """The Dask task."""
    station = _station(distributed.get_worker(), resource)
    if station is None:
        raise distributed.Reschedule  # The worker is leaving.
    return station.run(topic, key, call, digests)


def deliver(
    resource: str, key: str, contents: Mapping[str, bytes], dask_worker: distributed.Worker
) -> None:
    station = _station(dask_worker, resource)
    if station and (delivery := station.deliveries.get(key)) and not delivery.done():
        delivery.set_result(contents)


def _station(worker: distributed.Worker, resource: str) -> Station | None:
    plugin = worker.plugins.get(resource)
    return plugin if isinstance(plugin, Station) else None


def _matching_toolchain(wanted: toolchain.Toolchain) -> toolchain.Toolchain:
    if chosen := os.environ.get(toolchain.CLANG_VARIABLE):
        candidates = [toolchain.identify(chosen)]
    else:
        with contextlib.suppress(InputError):
            if (same_path := toolchain.identify(str(wanted.clang))).identity == wanted.identity:
                return same_path
        candidates = toolchain.installed()
    for candidate in candidates:
        if candidate.identity == wanted.identity:
            return candidate
    found = " and ".join(f"{each.identity} at {each.clang}" for each in candidates) or "no clang"
    raise InputError(
        f"it has {found}, and the run has {wanted.identity}. Install that clang on the worker, "
        f"and put it on PATH or name it in {toolchain.CLANG_VARIABLE}."
    )


def _tidy() -> None:
    """Every command does this for its own machine, but a worker's machine runs none."""
    scratch.remove_stale()
    cache.trim()


def _is_not_a_delivery(record: logging.LogRecord) -> bool:
    """Dask would log a line for each."""
    return record.args != (deliver.__name__,)
