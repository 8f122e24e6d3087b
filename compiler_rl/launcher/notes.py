"""Saying something once per build, though every compile is a process of its own."""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_BUILD_TOOLS = frozenset({"make", "gmake", "bmake", "ninja", "ninja-build", "samu", "scons"})
_GO_BETWEENS = frozenset({"sh", "bash", "dash", "cmake"})  # By which one build tool runs another.
_KEPT_SECONDS = 12 * 3600


class Ancestor(NamedTuple):
    name: str
    identity: str  # Process id and start time.


def say(message: str) -> None:
    print(f"compiler-rl-cc: {message}", file=sys.stderr, flush=True)


def say_once(topic: str, message: str) -> None:
    """Says `message` unless this build has already heard about `topic`."""
    from compiler_rl.storage import cache

    folder = cache.directory() / "notes"
    marker = folder / hashlib.sha256(os.fsencode(f"{_build()}/{topic}")).hexdigest()
    with contextlib.suppress(OSError):  # Without a cache folder, it is said every time.
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.iterdir():
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
    say(message)


def ancestors() -> Iterator[Ancestor]:
    """The parent first. There are none where there is no /proc."""
    process = os.getppid()
    with contextlib.suppress(OSError):
        while process:
            status = os.fsdecode(Path(f"/proc/{process}/stat").read_bytes())
            name, _, rest = status.partition("(")[2].rpartition(")")
            fields = rest.split()
            yield Ancestor(name, f"{process}@{fields[19]}")
            process = int(fields[1])


def _build() -> str:
    """The top of the recursive build that runs this process, or else its terminal session."""
    top = None
    for each in ancestors():
        if each.name in _BUILD_TOOLS:
            top = each.identity
        elif top and each.name not in _GO_BETWEENS:
            break
    return top or f"session {os.getsid(0)}"
