"""Reading files as people have them, and writing files so that no reader sees half of one."""

import contextlib
import fcntl
import glob
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError, is_disk_full

MAX_TEXT_BYTES = 1 << 30
_PARTIAL_ENDING = "[0-9a-f]" * 8 + ".partial"


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary name that becomes `path` if the block succeeds.

    `durable` also flushes it to the disk first, which data that can be recomputed may skip.
    """
    _check_not_special(path)
    if path.is_symlink():  # The link is the user's; what it points to is the output.
        path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        yield partial
        if durable:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if is_disk_full(error) and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")


def remove_partial_files(directory: Path, name: str | None = None) -> None:
    """Deletes the files and folders with a `partial_name` that killed commands left in `directory`.

    With `name`, only those of that one output go. Without it, the caller must hold a lock on the
    whole directory.
    """
    if name is not None:  # If the output is a symbolic link, they are beside what it points to.
        output = Path(os.path.realpath(directory / name))
        directory, name = output.parent, glob.escape(output.name[:100])
    for partial in directory.glob(f".{name or '*'}.{_PARTIAL_ENDING}"):
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def check_replaceable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """Refuses an output path that holds anything but an earlier output of the same kind."""
    if not path.exists():
        return
    _check_not_special(path)
    empty = not any(path.iterdir()) if path.is_dir() else path.stat().st_size == 0
    if not empty and not is_kind(path):
        raise InputError(f"{path} exists and is not {kind}. Choose another path, or remove it.")


@contextlib.contextmanager
def sole_use(lock: Path, refusal: str) -> Iterator[None]:
    """Holds the file `lock`, or raises `InputError` with `refusal` if another process does."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        yield


def is_below(name: str) -> bool:
    """Whether the path `name`, which a stored file gives, stays in the folder that it starts in."""
    return "\0" not in name and os.path.normpath(name).split("/")[0] not in ("", "..")


def _check_not_special(path: Path) -> None:
    """A rename onto /dev/null, say, would take its place."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a device or a pipe. Name an ordinary file.")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """The content of a file or a pipe. A file over `max_bytes` is refused before it is read."""
    chunks = []
    try:
        with path.open("rb") as file:
            size, read = os.fstat(file.fileno()).st_size, 0
            while max(size, read) <= max_bytes and (chunk := file.read(1 << 20)):
                chunks.append(chunk)
                read += len(chunk)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if max(size, read) > max_bytes:
        raise InputError(
            f"{path} is larger than the limit of {max_bytes / (1 << 20):,g} MiB for such a file. "
            "Check the path, or give a smaller file."
        )
    return b"".join(chunks)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8 or UTF-16 file, without byte-order mark and with plain newlines."""
    data = read_bytes(path, max_bytes)
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = data.decode("utf-16", errors="replace")
    else:
        text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 40].partition("\n")[0]
        cause = f"{error}, at {found!r}" if found else f"{error}, where the line or the file ends"
        cause = cause if text.strip() else "it is empty"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{source} is not valid JSON ({cause}). Generate it again.")


def as_system_text(text: str) -> str:
    """A name or argument from `read_text`, as the string that has the same bytes in any locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def check_version(found: object, newest: int, source: object) -> None:
    """Refuses a file whose format version this release does not know."""
    if type(found) is not int or found < 1:
        raise InputError(
            f"{source} has the format version {found!r}, not a whole number from 1. "
            "Restore the file or make it again."
        )
    if found > newest:
        raise InputError(
            f"{source} has format version {found}, and this compiler-rl reads versions up to "
            f"{newest}. Upgrade compiler-rl."
        )


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
