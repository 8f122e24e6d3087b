"""Builds that link a program twice, and put a table of the first link's addresses into the second.

The table is right only while both links lay their code out alike, so both need the same result.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_rl.binary import agreement, elf
from compiler_rl.builds.invocation import Invocation, without_files
from compiler_rl.builds.target import Target
from compiler_rl.errors import InputError
from compiler_rl.llvm import process

_SECONDS = 600


def check(
    target: Target, steps: Sequence[Invocation], chosen: Sequence[Path], *, are_needed: bool
) -> None:
    """Raises `InputError` if `steps` link a first pass of `target` that is not among the `chosen`.

    Unless the target is known to need all `steps`, the dates of the files tell what it needs.
    """
    others = (each.outputs[0] for each in steps if each.links and each.outputs[0] not in chosen)
    for first in others:
        if _is_same_program(first, target.image) and (
            are_needed or _reads_newer(target, steps, first)
        ):
            raise InputError(
                f"{target.name} is linked in two passes, and may hold addresses from the first, "
                f"{first.name}. They would be wrong if only one were tuned. Add --target "
                f"{shlex.quote(os.path.relpath(first))}"
            )


def _is_same_program(*images: Path) -> bool:
    contents = [each.read_bytes() if each.is_file() else b"" for each in images]
    return all(each.startswith(elf.MAGIC) for each in contents) and agreement.are_passes(
        *map(elf.Elf, contents)
    )


def _reads_newer(target: Target, steps: Sequence[Invocation], first: Path) -> bool:
    """Whether a source, header, script or object of `target` was generated after `first`."""
    compiled = {output for each in steps for output in each.outputs}
    linked = first.stat().st_mtime_ns
    return any(
        path.is_file() and path.suffix != ".a" and path.stat().st_mtime_ns >= linked
        for path in {Path(os.path.normpath(each)) for each in _inputs(target, linked)} - compiled
    )


def _inputs(target: Target, since: int) -> Iterator[Path]:
    """What the link names, and all that the compiles read which ran `since`."""
    for word in target.link.arguments:
        if not word.startswith(("-Map", "--Map", "--dependency-file")):
            yield target.link.directory / word.removeprefix("-T").rpartition("=")[2]
    for step in target.compile_steps:
        is_in_link = step not in target.invocations
        if is_in_link or any(each.stat().st_mtime_ns >= since for each in step.outputs):
            command = [step.words[0], *without_files(step), "-MM", "-w"]
            rule = process.run(command, cwd=step.directory, timeout=_SECONDS).stdout
            yield from (step.directory / word for word in shlex.split(rule.replace("\\\n", "")))
