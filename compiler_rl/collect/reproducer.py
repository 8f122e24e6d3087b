"""A command line that repeats a failed compile without compiler-rl."""

import contextlib
import hashlib
import os
import shlex
from pathlib import Path

from compiler_rl.advisors.channel.fifo import AdvisedError
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm.options import mllvm
from compiler_rl.problems.episode import Workspace
from compiler_rl.storage import cache, files


def describe(error: ToolError, module: Module, workspace: Workspace) -> str:
    """The cause, and on a second line the command."""
    command = module.command(workspace.toolchain.clang, workspace.paths, Path(os.devnull))
    purpose = "to compile it without a policy"
    if isinstance(error, AdvisedError) and not module.link:
        with contextlib.suppress(OSError):  # The cause may be a full disk.
            command += _replay_flags(error)
            purpose = "to compile it with the same decisions"
    return f"{error.cause}\n  {purpose}: {shlex.join(command)}"


def _replay_flags(error: AdvisedError) -> list[str]:
    """LLVM reads an advisor's replies from an ordinary file as it does from a FIFO."""
    options: list[str] = []
    for advisor, replies in error.replies.items():
        folder = cache.directory() / "failures" / hashlib.sha256(replies).hexdigest()[:16]
        files.write_bytes(folder / f"{advisor.name}.in", replies, durable=False)
        options += advisor.options(folder)
    return mllvm(*options)
