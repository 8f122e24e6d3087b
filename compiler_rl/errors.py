"""The failures that reach users as a message instead of a traceback."""

import shlex
from collections.abc import Sequence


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
    def cause(self) -> str:
        """One line: how the tool ended and the first error that it printed."""
        lines = self.stderr.strip().splitlines()
        errors = [line for line in lines if "error" in line.lower()] or lines
        return f"{self.reason}: {errors[0][:300]}" if errors else self.reason

    def __str__(self) -> str:
        return f"{self.cause}\n  command: {shlex.join(self.command)}"
