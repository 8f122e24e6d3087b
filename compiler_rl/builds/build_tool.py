"""Running the user's build tool."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process

_QUERY_SECONDS = 600
_STANDARD_ERROR = 2


def build(command: Sequence[str], folder: Path, recorder: Sequence[str] = ()) -> InputError | None:
    """Runs a build, with its output as progress. If it fails, returns the error to raise."""
    words = [*recorder, *command]
    try:
        with process.child(
            words, cwd=folder, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR
        ) as child:
            status = child.wait()
    except ToolError as error:
        raise InputError(f"The build does not run: {error.reason}. Install it.") from None
    if not status:
        return None
    return InputError(
        f"The build `{shlex.join(command)}` failed in {folder}: "
        f"{process.describe_exit(command[0], status)}. Make it work by itself first."
    )


def ask(command: Sequence[str], folder: Path) -> str:
    """The output of a command that builds nothing."""
    try:
        return process.run(command, cwd=folder, timeout=_QUERY_SECONDS).stdout
    except ToolError as error:
        raise InputError(
            f"`{shlex.join(command)[:200]}` failed in {folder} ({error.cause}). Check that the "
            "build works by itself."
        ) from None
