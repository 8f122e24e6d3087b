"""A worker's copies of modules and policies, named by content and kept under a size limit."""

import collections
import contextlib
import hashlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from compiler_rl.collect.executor import WorkerLost

Fetch = Callable[[list[str]], Mapping[str, bytes]]


class Store:
    """Drops the least recently used files first, and never one that a running task holds."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self.max_bytes = max_bytes
        self._folder = folder
        self._sizes = collections.OrderedDict[str, int]()
        self._bytes = 0
        self._held = collections.Counter[str]()
        self._on_the_way: set[str] = set()
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def holding(self, digests: Collection[str], fetch: Fetch) -> Iterator[dict[str, Path]]:
        """The paths of `digests`. However many threads want a file, only one fetches it."""
        wanted = collections.Counter(set(digests))
        with self._changed:
            self._held += wanted
        try:
            self._obtain(wanted, fetch)
            yield {digest: self._folder / digest for digest in wanted}
        finally:
            with self._changed:
                self._held -= wanted
                self._trim()

    def _obtain(self, digests: Collection[str], fetch: Fetch) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._on_the_way.isdisjoint(digests))
            missing = [digest for digest in digests if digest not in self._sizes]
            self._on_the_way.update(missing)
            for digest in set(digests).difference(missing):
                self._sizes.move_to_end(digest)
        if not missing:
            return
        try:
            arrived = fetch(missing)
            for digest in missing:
                self._add(digest, arrived.get(digest, b""))
        finally:
            with self._changed:
                self._on_the_way.difference_update(missing)
                self._changed.notify_all()

    def _add(self, digest: str, data: bytes) -> None:
        if hashlib.sha256(data).hexdigest() != digest:
            raise WorkerLost("one of its files changed or vanished before it reached the worker")
        (self._folder / digest).write_bytes(data)
        with self._changed:
            self._sizes[digest] = len(data)
            self._bytes += len(data)
            self._trim()

    def _trim(self) -> None:
        while self._bytes > self.max_bytes:
            oldest = next((digest for digest in self._sizes if digest not in self._held), None)
            if oldest is None:
                return
            self._bytes -= self._sizes.pop(oldest)
            (self._folder / oldest).unlink(missing_ok=True)
