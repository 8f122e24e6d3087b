"""Scripts with the names of compilers and linkers, which run those through the launcher.

First on PATH, they apply a result to a build whatever its recipes look like.
"""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.launcher import policies
from compiler_rl.llvm import wrappers
from compiler_rl.storage import cache

_LLVM = re.compile(r"(clang(\+\+)?|ld\.lld)(-\d+)?")
_DECIDING = ("COMPILER_RL_EXCLUDE", "COMPILER_RL_SKIP_HOT", "COMPILER_RL_ROUTE")


def make(arguments: Sequence[str]) -> str:
    """`arguments` are a policy, and perhaps the path of one program, or `--path` and a PATH.

    Returns that program's shim, or else a folder with a shim for each such program on PATH.
    """
    path = os.environ.get("PATH", "")
    if len(arguments) == 3 and arguments[1] == "--path":  # Make does not export its own to us.
        arguments, path = arguments[:1], arguments[2]
    if len(arguments) not in (1, 2):
        raise InputError("Give --shims the folder of a result, as in `--shims tuned`.")
    policy = os.path.abspath(arguments[0]) if os.path.exists(arguments[0]) else arguments[0]
    named = policies.named(policy)
    tools = {name for each in named for name in each.metadata.get("tools", ())}
    digests = [each.digest for each in named]
    path = wrappers.without_shims(path)

    def is_tool(name: str) -> bool:
        return name in tools or bool(_LLVM.fullmatch(name))

    for program in arguments[1:]:
        name = os.path.basename(program)
        if wrappers.is_shim(program) or not (is_tool(name) and shutil.which(program)):
            return program
        return str(_folder(policy, digests, {name: os.path.abspath(program)}) / name)
    folders = (each for each in path.split(":") if os.access(each, os.R_OK) and os.path.isdir(each))
    names = {name for each in folders for name in os.listdir(each) if is_tool(name)}
    found = {name: shutil.which(name, path=path) for name in sorted(names)}
    return str(_folder(policy, digests, {n: os.path.abspath(f) for n, f in found.items() if f}))


def _folder(policy: str, digests: Sequence[str], programs: Mapping[str, str]) -> Path:
    """ccache takes a shim for the compiler. So whatever changes the code makes new shims."""
    launcher = os.path.abspath(sys.argv[0])
    dates = [os.stat(wrappers.behind(each)).st_mtime_ns for each in (launcher, *programs.values())]
    inputs = (policy, digests, programs, launcher, dates, list(map(os.environ.get, _DECIDING)))
    key = hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]
    folder = cache.directory() / "shims" / key
    if folder.is_dir():
        return folder
    partial = folder.with_suffix(f".{os.getpid()}")
    (partial / wrappers.BEHIND).mkdir(parents=True, exist_ok=True)
    for name, program in programs.items():
        words = [
            "env",
            f"COMPILER_RL_SHIM={key}",
            f"COMPILER_RL_POLICY={policy}",
            launcher,
            program,
        ]
        (partial / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
        (partial / name).chmod(0o755)
        (partial / wrappers.BEHIND / name).symlink_to(program)
    with contextlib.suppress(OSError):  # Another make was quicker.
        partial.rename(folder)
    shutil.rmtree(partial, ignore_errors=True)
    return folder
