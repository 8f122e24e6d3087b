"""The user's own test of a result, which has to pass before the result is stored."""

import os
import shlex
import subprocess
from collections.abc import Sequence

from compiler_rl.llvm import process
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search.folder import Folder
from compiler_rl.storage import scratch

PROGRAM = "{program}"
_NAME = "--check_command"
_TIMEOUT = 3600.0
_LINES_SHOWN = 10


class CheckCommand:
    """`{program}` stands for each image. One that builds by itself reads COMPILER_RL_POLICY."""

    def __init__(self, script: str) -> None:
        self._script = script

    def failure(self, images: Sequence[bytes], policy: NamedPolicy | None) -> str | None:
        """Why it fails, if it does. Without a `policy`, this is the plain build."""
        tested = images if PROGRAM in self._script else images[:1]
        return next(filter(None, (self._run(each, policy) for each in tested)), None)

    def _run(self, image: bytes, policy: NamedPolicy | None) -> str | None:
        with scratch.directory() as folder, (folder / "log").open("w+b") as log:
            program = folder / "program"
            program.write_bytes(image)
            program.chmod(0o700)
            if policy:
                Folder(folder).save_policy(policy)
            with process.child(
                ["sh", "-c", self._script.replace(PROGRAM, shlex.quote(str(program)))],
                env={**os.environ, "COMPILER_RL_POLICY": str(folder) if policy else "default"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as running:
                try:
                    if not (status := running.wait(_TIMEOUT)):
                        return None
                    reason = process.describe_exit(_NAME, status)
                except subprocess.TimeoutExpired:
                    reason = process.describe_timeout(_NAME, _TIMEOUT)
            log.seek(max(log.seek(0, os.SEEK_END) - process.STDERR_LIMIT, 0))
            return "\n".join([reason, *os.fsdecode(log.read()).splitlines()[-_LINES_SHOWN:]])
