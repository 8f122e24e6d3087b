"""The failures that reach users as a message instead of a traceback."""

import errno
import itertools
import os
import shlex
from collections.abc import Sequence

FULL_DISK_ADVICE = "Free some space there; TMPDIR moves temporary files to another disk."
_FULL_DISK_CODES = (errno.ENOSPC, errno.EDQUOT)


def is_disk_full(error: OSError) -> bool:
    return error.errno in _FULL_DISK_CODES


class Error(Exception):
    """Something went wrong that is not the caller's mistake. Commands exit with 1."""


class InputError(Error):
    """A mistake in flags or input; the message names cause and fix. Commands exit with 2."""


class ToolError(Error):
    """A compiler or linker failed, hung or broke the advisor protocol."""

    def __init__(self, reason: str, command: Sequence[str], stderr: str = "") -> None:
        super().__init__(reason, tuple(command), stderr)
        self.reason = reason
        self.command = tuple(command)
        self.stderr = stderr

    @property
    def is_from_full_disk(self) -> bool:
        return FULL_DISK_ADVICE in self.cause

    @property
    def cause(self) -> str:
        """One line: how the tool ended and the first error that it printed."""
        for full in map(os.strerror, _FULL_DISK_CODES):
            if full in self.stderr:  # LLVM does not say which file it could not write.
                outputs = [b for a, b in itertools.pairwise(self.command) if a == "-o"]
                name = os.path.basename(self.command[0]) if self.command else "A tool"
                what = outputs[-1] if outputs and outputs[-1] != os.devnull else "a temporary file"
                return f"{name} cannot write {what}: {full}. {FULL_DISK_ADVICE}"
        lines = self.stderr.strip().splitlines()
        errors = [line for line in lines if "error" in line.lower()] or lines
        return f"{self.reason}: {errors[0][:300]}" if errors else self.reason

    def __str__(self) -> str:
        return f"{self.cause}\n  command: {shlex.join(self.command)}"
