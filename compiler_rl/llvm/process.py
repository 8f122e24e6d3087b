"""Child processes that cannot outlive their parent."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_rl.errors import ToolError

STDERR_LIMIT = 64 << 10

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
    name = os.path.basename(program)
    if status == -signal.SIGKILL:
        return f"{name} was killed (SIGKILL, often for lack of memory)"
    if status < 0:
        return f"{name} died of signal {-status} ({signal.strsignal(-status)})"
    return f"{name} exited with status {status}"


def describe_timeout(program: str, timeout: float | None) -> str:
    return f"{os.path.basename(program)} did not finish within {timeout:g} s"


def run(
    command: Sequence[str], *, timeout: float, cwd: Path | None = None, stdin: bytes = b""
) -> subprocess.CompletedProcess[str]:
    """Runs a tool to its end and returns its output. Raises `ToolError` unless it succeeds."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,  # On disk, so that a flood cannot fill memory.
        child(command, cwd=cwd, stdin=pipe, stdout=pipe, stderr=errors) as process,
    ):
        try:
            stdout, _ = process.communicate(stdin, timeout)
            reason = describe_exit(command[0], process.returncode) if process.returncode else ""
        except subprocess.TimeoutExpired:
            reason = describe_timeout(command[0], timeout)
        errors.seek(0)
        # `clang -###` prints whole command lines here, so success keeps more.
        stderr = os.fsdecode(errors.read(STDERR_LIMIT if reason else 64 * STDERR_LIMIT))
    if reason:
        raise ToolError(reason, command, stderr)
    return subprocess.CompletedProcess(command, 0, os.fsdecode(stdout), stderr)
