"""The compiled plugin of each toolchain, in the cache as `plugins/SLOT/IDENTITY.so`.

The slot says which installed clang a plugin is for, and can be told without running that clang. The
launcher calls `find` for every compile, so what only `build` needs is imported there.
"""

import contextlib
import functools
import hashlib
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.errors import InputError
from compiler_rl.storage import cache

if TYPE_CHECKING:
    from compiler_rl.llvm.toolchain import Toolchain

SOURCE = Path(__file__).with_name("source")


def find(clang: str | Path) -> Plugin | None:
    """The plugin that `build` made for `clang`, a path or a name on PATH. Starts no process."""
    with contextlib.suppress(OSError):
        slot = _slot(clang)
        for name in os.listdir(slot):
            if name.endswith(".so"):
                return Plugin(slot / name, name.removesuffix(".so"))
    return None


def build(toolchain: "Toolchain") -> Plugin:
    """The plugin of `toolchain`, compiled unless it is in the cache.

    Raises `InputError`, with the cause and the fix, if this toolchain cannot have one.
    """
    import fcntl

    from compiler_rl.advisors.plugin import compilation
    from compiler_rl.storage import files

    if found := find(toolchain.clang):
        return found
    headers = compilation.prerequisites(toolchain)
    slot = _slot(toolchain.clang)
    identity = _digest(_source_digest(), toolchain.identity)
    plugin = Plugin(slot / f"{identity}.so", identity)
    try:
        slot.mkdir(parents=True, exist_ok=True)
        lock = (slot / "lock").open("a")
    except OSError as error:
        raise InputError(
            f"Cannot keep the plugin in {slot}: {error.strerror}. Set COMPILER_RL_CACHE to a "
            "folder that you can write to."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not plugin.path.exists():
            files.remove_partial_files(slot)
            with files.replacing(plugin.path) as partial:
                compilation.compile_source(toolchain, SOURCE, headers, partial)
                compilation.verify(toolchain, Plugin(partial, identity))
    return plugin


def set_up(toolchain: "Toolchain") -> Plugin:
    """As `build`, but it replaces a plugin that no longer loads, and says when it compiles."""
    from compiler_rl import progress
    from compiler_rl.advisors.plugin import compilation

    found = find(toolchain.clang)
    if found and compilation.works(toolchain, found):
        return found
    compilation.prerequisites(toolchain)
    if found:
        found.path.unlink(missing_ok=True)
    progress.say(f"Compiling the plugin for {toolchain.clang}.")
    return build(toolchain)


def _slot(clang: str | Path) -> Path:
    real = os.path.realpath(shutil.which(clang) or clang)
    status = os.stat(real)
    name = _digest(_source_digest(), real, status.st_size, status.st_mtime_ns)
    return cache.directory() / "plugins" / name


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for name in sorted(os.listdir(SOURCE)):
        if name.endswith((".h", ".cpp", ".def", ".txt")):
            with open(os.path.join(SOURCE, name), "rb", buffering=0) as file:
                digest.update(name.encode() + b"\0" + file.read() + b"\0")
    return digest.hexdigest()


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
