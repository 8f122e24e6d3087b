"""A disk cache of results that can be computed again, keyed by content.

The launcher imports this module for `directory` alone, so the rest imports what it needs when it
runs.
"""

import contextlib
import fcntl
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from compiler_rl.errors import InputError

T = TypeVar("T")

LIMIT_VARIABLE = "COMPILER_RL_CACHE_LIMIT"
_DEFAULT_LIMIT = "2G"
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
# The limit covers these folders. Builds name files in the others, so those must stay.
_TRIMMED_FOLDERS = ("results", "failures")
# Holds the bytes in those folders, so that a write need not list them. It is also their lock.
_COUNTER = "used-bytes"
# A full cache is cut to this part of its limit, so that it is not listed again for every write.
_REFILL_FRACTION = 0.9
# Part of every key. Raise it when the layout or the meaning of a cached value changes.
_SCHEMA = 7


def directory() -> Path:
    """The cache's folder. A user without a home to write to gets one among the temporary files."""
    if chosen := os.environ.get("COMPILER_RL_CACHE"):
        return Path(chosen).absolute()
    path = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "compiler-rl")
    if not str(path).startswith("~"):
        path = path.absolute()
        if os.access(next(filter(os.path.exists, (path, *path.parents))), os.W_OK):
            return path
    return _temporary_directory()


def _temporary_directory() -> Path:
    import tempfile

    path = Path(tempfile.gettempdir(), f"compiler-rl-cache-{os.getuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    status = path.lstat()
    # What is in the cache gets run, so nobody else may be able to put anything there.
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise InputError(
            f"There is no home folder for the cache, and others can write to {path}. "
            "Set COMPILER_RL_CACHE to a folder of your own."
        )
    return path


def limit_bytes() -> int:
    """The most that results and the records of failed compiles may take together."""
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT
    size = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *(?:([KMGT])I?)?B?", text.strip().upper())
    if not size:
        raise InputError(
            f"{LIMIT_VARIABLE} is {text!r}, which is not a size. Set it to one like 500M or 10G."
        )
    return int(float(size[1]) * _UNITS[size[2] or ""])


def used_bytes() -> int:
    """The size of what the limit covers."""
    return sum(status.st_size for status, _ in _entries())


def cached(key: tuple[object, ...], compute: Callable[[], T]) -> T:
    """`compute()`, or its earlier result. `repr(key)` must say all that the result depends on."""
    import hashlib
    import pickle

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
        store(path, hashlib.sha256(data).digest() + data)
    return value


def store(path: Path, data: bytes) -> None:
    """Writes a file in a folder of `results/` or `failures/`, after making room for it.

    Raises `OSError` if it cannot be written, or is larger than the limit by itself.
    """
    from compiler_rl.storage import files

    limit = limit_bytes()
    if len(data) > limit:
        raise OSError(f"{path} would be larger than {LIMIT_VARIABLE} allows")
    directory().mkdir(parents=True, exist_ok=True)
    with _locked_counter() as counter:
        text = os.pread(counter, 32, 0).strip()
        used = int(text) if text.isdigit() else used_bytes()
        if used + len(data) > limit:
            used = _shrink_to(int(_REFILL_FRACTION * (limit - len(data))))
        _set(counter, used + len(data))  # First, so that a kill can only make it too high.
        files.write_bytes(path, data, durable=False)


def trim() -> None:
    """Brings the cache within its limit, whatever has put files there or lowered the limit."""
    with contextlib.suppress(OSError), _locked_counter() as counter:
        _set(counter, _shrink_to(limit_bytes()))


@contextlib.contextmanager
def _locked_counter() -> Iterator[int]:
    descriptor = os.open(directory() / _COUNTER, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _set(counter: int, used: int) -> None:
    with contextlib.suppress(OSError):  # On a full disk, making room matters more than counting.
        os.pwrite(counter, f"{used:<32}".encode(), 0)


def _shrink_to(max_bytes: int) -> int:
    """Deletes the least recently used files until the rest fit, and returns the size of those."""
    entries = sorted(_entries(), key=lambda entry: entry[0].st_mtime_ns)
    used = sum(status.st_size for status, _ in entries)
    for status, path in entries:
        if used <= max_bytes:
            break
        path.unlink(missing_ok=True)
        used -= status.st_size
        with contextlib.suppress(OSError):  # Unless it has other files.
            path.parent.rmdir()
    return used


def _entries() -> Iterator[tuple[os.stat_result, Path]]:
    for folder in _TRIMMED_FOLDERS:
        for path in (directory() / folder).glob("*/*"):
            with contextlib.suppress(FileNotFoundError):
                yield path.lstat(), path
