"""Child processes that cannot outlive their parent."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_rl.errors import FULL_DISK_ADVICE, ToolError

STDERR_LIMIT = 64 << 10
# `clang -###` prints whole command lines there, and `ld.lld --verbose` the name of every input.
_STDERR_LIMIT_ON_SUCCESS = 16 << 20

# Leads the child's process group, and kills the group when its standard input closes. The kernel
# closes that pipe however the parent ends, so this covers SIGKILL and the child's own children.
_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT QUIT TERM; read _; kill -s KILL 0")


@contextlib.contextmanager
def child(command: Sequence[str], **popen_arguments: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Starts `command`; leaving the block kills and reaps it, with all that it started."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        _WATCHDOG, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as watchdog:
        try:
            process = subprocess.Popen(command, process_group=watchdog.pid, **popen_arguments)
        except OSError as error:
            reason = f"cannot start {command[0]} ({error.strerror}: {error.filename})"
            raise ToolError(reason, command) from None
        with process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(watchdog.pid, signal.SIGKILL)


def describe_exit(program: str, status: int) -> str:
    """Words for a `Popen.returncode`, which is negative for a signal."""
    from compiler_rl.storage import scratch

    name = os.path.basename(program)
    if status == -signal.SIGKILL:
        return f"{name} was killed (SIGKILL, often for lack of memory)"
    if status < 0:
        words = f"{name} died of signal {-status} ({signal.strsignal(-status)})"
    else:
        words = f"{name} exited with status {status}"
    # A tool cannot always say so itself: lld gets SIGBUS, and a log on that disk stays empty.
    if folder := scratch.full_disk():
        return f"{words} (the disk of {folder} is full. {FULL_DISK_ADVICE})"
    return words


def describe_timeout(program: str, timeout: float | None) -> str:
    return f"{os.path.basename(program)} did not finish within {timeout:g} s"


def run(
    command: Sequence[str], *, timeout: float, cwd: Path | None = None, stdin: bytes = b""
) -> subprocess.CompletedProcess[str]:
    """Runs a tool to its end and returns its output. Raises `ToolError` unless it succeeds."""
    pipe, errors = subprocess.PIPE, bytearray()
    reading, writing = os.pipe()
    drain = threading.Thread(target=_drain, args=(reading, errors), daemon=True)
    drain.start()
    try:
        with child(command, cwd=cwd, stdin=pipe, stdout=pipe, stderr=writing) as process:
            stdout, _ = process.communicate(stdin, timeout)
        reason = describe_exit(command[0], process.returncode) if process.returncode else ""
    except subprocess.TimeoutExpired:
        reason = describe_timeout(command[0], timeout)
    finally:
        os.close(writing)
    drain.join(10)  # A daemon that the tool started may keep the pipe open.
    if reason:
        raise ToolError(reason, command, os.fsdecode(bytes(errors[:STDERR_LIMIT])))
    return subprocess.CompletedProcess(command, 0, os.fsdecode(stdout), os.fsdecode(bytes(errors)))


def _drain(descriptor: int, kept: bytearray) -> None:
    """Reads a pipe to its end. A file would lose the message on a full disk, and a flood of
    messages must not fill memory, so only the start is kept."""
    with open(descriptor, "rb", buffering=0) as pipe:
        while chunk := pipe.read(1 << 16):
            kept += chunk[: _STDERR_LIMIT_ON_SUCCESS - len(kept)]
