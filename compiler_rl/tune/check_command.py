"""The user's own test of a result, which has to pass before the result is stored."""

import os
import shlex
import subprocess
import threading

from compiler_rl.llvm import process
from compiler_rl.policy import file, tuned
from compiler_rl.storage import scratch

PROGRAM = "{program}"
_NAME = "--check_command"
_TIMEOUT = 3600.0
_LINES_SHOWN = 10


class CheckCommand:
    """`{program}` stands for the image. One that builds by itself reads COMPILER_RL_POLICY."""

    def __init__(self, script: str) -> None:
        self._script = script
        self._turn = threading.Lock()  # Two runs could share a build tree, or a board.
        self._running: subprocess.Popen[bytes] | None = None

    def failure(self, image: bytes, policy: tuned.TunedPolicy | None) -> str | None:
        """Why it fails, if it does. Without a `policy`, `image` is the plain build."""
        with self._turn, scratch.directory() as folder, (folder / "log").open("w+b") as log:
            program = folder / "program"
            program.write_bytes(image)
            program.chmod(0o700)
            if policy:
                (folder / file.FILE_NAME).write_bytes(tuned.encode(policy))
            with process.child(
                ["sh", "-c", self._script.replace(PROGRAM, shlex.quote(str(program)))],
                env={**os.environ, "COMPILER_RL_POLICY": str(folder) if policy else "default"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as self._running:
                try:
                    if not (status := self._running.wait(_TIMEOUT)):
                        return None
                    reason = process.describe_exit(_NAME, status)
                except subprocess.TimeoutExpired:
                    reason = process.describe_timeout(_NAME, _TIMEOUT)
            log.seek(max(log.seek(0, os.SEEK_END) - process.STDERR_LIMIT, 0))
            return "\n".join([reason, *os.fsdecode(log.read()).splitlines()[-_LINES_SHOWN:]])

    def stop(self) -> None:
        """Ends the run that is under way on another thread."""
        if self._running:
            self._running.kill()
