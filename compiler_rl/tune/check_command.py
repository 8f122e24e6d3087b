"""The user's own test of a result, which has to pass before the result is stored."""

import os
import shlex

from compiler_rl.errors import ToolError
from compiler_rl.llvm import process
from compiler_rl.policy import file, tuned
from compiler_rl.storage import scratch

PROGRAM = "{program}"
_TIMEOUT = 3600.0
_LINES_SHOWN = 10


def failure(command: str, image: bytes, policy: tuned.TunedPolicy | None) -> str | None:
    """Why the shell `command` fails, if it does. Without a `policy`, `image` is the plain build.

    `{program}` stands for the image. A command that builds by itself finds the policy in
    COMPILER_RL_POLICY.
    """
    with scratch.directory() as folder:
        program = folder / "program"
        program.write_bytes(image)
        program.chmod(0o700)
        setting = ["-u", "COMPILER_RL_POLICY"]
        if policy:
            (folder / file.FILE_NAME).write_bytes(tuned.encode(policy))
            setting = [f"COMPILER_RL_POLICY={folder}"]
        script = "exec 1>&2\n" + command.replace(PROGRAM, shlex.quote(os.fspath(program)))
        try:
            process.run(["env", *setting, "sh", "-c", script], timeout=_TIMEOUT)
        except ToolError as error:
            shown = error.stderr.splitlines()[-_LINES_SHOWN:]
            return "\n".join([error.reason.replace("env", "--check_command", 1), *shown])
    return None
