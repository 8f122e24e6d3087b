"""The user's own commands: a test that a result has to pass, and a measure of its run time."""

import functools
import os
import re
import shlex
import subprocess
from collections.abc import Sequence

from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import process
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.scoring.budget import Amount
from compiler_rl.search.folder import Folder
from compiler_rl.storage import scratch

PROGRAM = "{program}"
_TIMEOUT = 3600.0
_LINES_SHOWN = 10
_COUNT = re.compile(r"(?<![\w.])\d(?:[\d_]|,(?=\d{3}\b))*(?:\.\d+)?")


class TooSlow(str):
    """Why a result fails, if that is only its run time. A part of it may then pass."""


class _FailedError(Error):
    pass


class CheckCommand:
    """`{program}` stands for each image. One that builds by itself reads COMPILER_RL_POLICY."""

    def __init__(self, script: str) -> None:
        self._script = script

    def failure(self, images: Sequence[bytes], policy: NamedPolicy | None) -> str | None:
        """Why it fails, if it does. Without a `policy`, this is the plain build."""
        try:
            for each in images if PROGRAM in self._script else images[:1]:
                _run("--check_command", self._script, each, policy)
        except _FailedError as error:
            return str(error)
        return None


class SpeedCommand:
    """The last number that it prints for an image is that image's count."""

    def __init__(self, script: str, plain: Sequence[bytes], most: Amount | None) -> None:
        self._script, self._most = script, most
        self._count_of = functools.lru_cache(8 * len(plain))(self._measure)
        try:
            self.plain = self.count(plain)
        except _FailedError as error:
            raise InputError(f"The plain build's run time cannot be measured: {error}") from None

    def count(self, images: Sequence[bytes]) -> float:
        return sum(map(self._count_of, images))

    def failure(self, images: Sequence[bytes]) -> str | None:
        try:
            growth = self.count(images) - self.plain
        except _FailedError as error:
            return str(error)
        most = self._most
        if most and growth > most.number * (self.plain / 100 if most.is_percentage else 1):
            return TooSlow(f"it takes {growth / self.plain:.2%} more time than the plain build")
        return None

    def _measure(self, image: bytes) -> float:
        output = _run("--speed_command", self._script, image, None)
        count = float(["0", *(re.sub("[,_]", "", each) for each in _COUNT.findall(output))][-1])
        if not count:
            raise _FailedError(
                f"--speed_command did not end with a count above 0: {output[-200:]!r}"
            )
        return count


def _run(name: str, script: str, image: bytes, policy: NamedPolicy | None) -> str:
    """The end of what it prints."""
    with scratch.directory() as folder, (folder / "log").open("w+b") as log:
        program = folder / "program"
        program.write_bytes(image)
        program.chmod(0o700)
        if policy:
            Folder(folder).save_policy(policy)
        with process.child(
            ["sh", "-c", script.replace(PROGRAM, shlex.quote(str(program)))],
            env={**os.environ, "COMPILER_RL_POLICY": str(folder) if policy else "default"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as running:
            try:
                status = running.wait(_TIMEOUT)
                reason = status and process.describe_exit(name, status)
            except subprocess.TimeoutExpired:
                reason = process.describe_timeout(name, _TIMEOUT)
        log.seek(max(log.seek(0, os.SEEK_END) - process.STDERR_LIMIT, 0))
        output = os.fsdecode(log.read())
    if reason:
        raise _FailedError("\n".join([reason, *output.splitlines()[-_LINES_SHOWN:]]))
    return output
