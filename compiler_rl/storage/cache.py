"""A disk cache of results that can be computed again, keyed by content."""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from compiler_rl.storage import files

T = TypeVar("T")

MAX_BYTES = 2 << 30
# Part of every key. Raise it when the layout or the meaning of a cached value changes.
_SCHEMA = 1


def directory() -> Path:
    if chosen := os.environ.get("COMPILER_RL_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "compiler-rl"


def cached(key: tuple[object, ...], compute: Callable[[], T]) -> T:
    """`compute()`, or its earlier result. `repr(key)` must say all that the result depends on."""
    name = hashlib.sha256(ascii((_SCHEMA, key)).encode()).hexdigest()
    path = directory() / "results" / name[:2] / name
    # Another release may have stored classes that this one lacks.
    with contextlib.suppress(OSError, AttributeError, ImportError):
        data = path.read_bytes()
        if hashlib.sha256(data[32:]).digest() == data[:32]:
            with contextlib.suppress(OSError):
                os.utime(path)
            return pickle.loads(data[32:])
    value = compute()
    data = pickle.dumps(value)
    with contextlib.suppress(OSError):  # A full or read-only cache only costs time.
        files.write_bytes(path, hashlib.sha256(data).digest() + data, durable=False)
    return value


def trim(max_bytes: int = MAX_BYTES) -> None:
    """Deletes the least recently used results until the rest fit in `max_bytes`."""
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in directory().glob("results/??/*")]
        excess = sum(status.st_size for status, _ in entries) - max_bytes
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
            if excess <= 0:
                break
            path.unlink()
            excess -= status.st_size
