"""Temporary folders that a later command removes if their owner was killed."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compiler_rl.errors import is_disk_full

# A tool that fails removes its output, so a full disk has some room again by the time we look.
_FULL_BELOW_BYTES = 1 << 20
_PREFIX = "compiler-rl-scratch-"
_LOCK = "owner.lock"


@contextlib.contextmanager
def directory() -> Iterator[Path]:
    """A private folder for the length of the block."""
    path = Path(tempfile.mkdtemp(prefix=_PREFIX))
    with (path / "unlocked").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Named only now, so that `remove_stale` never finds it free while its owner lives.
            os.rename(lock.name, path / _LOCK)
            yield path
        except OSError as error:
            if is_disk_full(error) and error.filename is None and full_disk():
                error.filename = str(path)  # A failed `write` does not name its file.
            raise
        finally:
            shutil.rmtree(path, ignore_errors=True)


def full_disk() -> str | None:
    """The folder for temporary files, if its disk has next to no room."""
    with contextlib.suppress(OSError):
        disk = os.statvfs(tempfile.gettempdir())
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < _FULL_BELOW_BYTES:
            return tempfile.gettempdir()
    return None


def remove_stale() -> None:
    """Removes this user's scratch folders whose owner is gone."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if path.lstat().st_uid != os.getuid():
                continue
            with (path / _LOCK).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path, ignore_errors=True)
