"""A command line that repeats a failed compile without compiler-rl."""

import contextlib
import hashlib
import os
import shlex
from pathlib import Path

from compiler_rl.advisors.channel.fifo import INLINER, AdvisedError
from compiler_rl.advisors.plugin import loading
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.advisors.session import PluginRunError
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm.options import mllvm
from compiler_rl.problems.episode import Workspace
from compiler_rl.storage import cache


def describe(error: ToolError, module: Module, workspace: Workspace) -> str:
    """The cause, and on a second line the command."""
    command = module.command(workspace.toolchain.clang, workspace.paths, Path(os.devnull))
    purpose = "to compile it without a policy"
    if isinstance(error, AdvisedError) and not module.link:
        with contextlib.suppress(OSError):  # The cause may be a full disk.
            command += _replay_flags(error, workspace.plugin)
            purpose = "to compile it with the same decisions"
    return f"{error.cause}\n  {purpose}: {shlex.join(command)}"


def _replay_flags(error: AdvisedError, plugin: Plugin | None) -> list[str]:
    """LLVM and the plugin read an advisor's replies from an ordinary file as from a FIFO."""
    inliner = error.inliner if isinstance(error, PluginRunError) else None
    described = ascii((error.command, error.replies)).encode()
    folder = cache.directory() / "failures" / hashlib.sha256(described).hexdigest()[:16]
    for advisor, replies in error.replies.items():
        cache.store(folder / f"{advisor.name}.in", replies)
    on_channel = [each for each in error.replies if not (inliner and each == INLINER)]
    flags = mllvm(*(option for advisor in on_channel for option in advisor.options(folder)))
    if inliner and plugin:
        folder.mkdir(parents=True, exist_ok=True)
        ask = INLINER.name if INLINER in error.replies else None
        flags += loading.flags(str(loading.attach(plugin, folder, inliner, ask=ask))).compile
        cache.trim()
    return flags
