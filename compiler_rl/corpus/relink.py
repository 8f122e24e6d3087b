"""Checking a stored link against the user's image, and saying how the two differ."""

import collections
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.capture import Inputs
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import lld, process
from compiler_rl.llvm.link import TIMEOUT_SECONDS, Link
from compiler_rl.llvm.toolchain import Toolchain

_ELF = b"\x7fELF"
_ALLOCATED = 2  # The flag of a section that takes memory when the program runs.
_DIFFERENCES_SHOWN = 6


class OverflowsError(InputError):
    """The link fails because a region of its script is too small."""


class Verdict(NamedTuple):
    reproduces: bool | None  # None if there is no image to compare with.
    message: str


def verify(
    link: Link,
    command: LinkCommand,
    objects: Mapping[str, Path],
    toolchain: Toolchain,
    store: Inputs,
) -> Verdict:
    """Links again, and says whether that gives the output of `command`.

    `objects` are where the build put each module's object.
    """
    folder, output, image = store.folder / "staged", store.folder / "relinked", command.output
    try:
        words = [*link.stage(toolchain, store.paths, folder), "-o", str(output)]
        process.run(words, cwd=folder, timeout=TIMEOUT_SECONDS)
    except ToolError as error:
        raise (OverflowsError if lld.only_overflows(error.stderr) else InputError)(
            f"The link of {image} fails with lld and the corpus's own objects ({error.cause}). "
            "Check that it links with -fuse-ld=lld and without a policy. "
            + " ".join(_causes(link, command, objects, store))
        ) from None
    if not image.is_file():
        text = f"{image} does not exist, so the relinked program's size is not checked against it."
        return Verdict(None, text)
    ours, theirs = Elf(output.read_bytes()), image.read_bytes()
    if theirs.startswith(_ELF):
        differences = _differences(Elf(theirs), ours)
    else:
        # objcopy would not do: for ELF alone, lld starts each segment on a page of its own.
        process.run([*words, "--oformat=binary"], cwd=folder, timeout=TIMEOUT_SECONDS)
        flat = output.stat().st_size
        sizes = f"As a flat binary, yours has {len(theirs):,} bytes and the relinked one {flat:,}."
        differences = [] if flat == len(theirs) else [sizes]
    summary = "{:,} bytes of text, {:,} of data and {:,} of bss".format(*ours.sizes())
    if not differences:
        return Verdict(True, f"Relinking reproduces the size of {image}: {summary}.")
    heading = (
        f"Relinking does NOT reproduce the size of {image}. Gains will be against the relinked "
        f"program, which has {summary}."
    )
    causes = _causes(link, command, objects, store)
    return Verdict(False, "\n  ".join([heading, *differences, *causes]))


def section_sizes(elf: Elf) -> dict[str, int]:
    """The bytes that the sections of each name take in memory."""
    sizes = collections.Counter[str]()
    for section in elf.sections:
        if section.flags & _ALLOCATED and section.size:
            sizes[section.name] += section.size
    return dict(sizes)


def _differences(theirs: Elf, ours: Elf) -> list[str]:
    sections = _listing(section_sizes(theirs), section_sizes(ours))
    if not sections:
        return []
    lines = [f"Sections, in bytes of yours -> relinked: {sections}."]
    if not (their_functions := _function_sizes(theirs)):
        return [*lines, "Your image has no symbols, so its functions are not compared."]
    functions = _listing(their_functions, _function_sizes(ours))
    return [*lines, f"Functions: {functions or 'each has the same size in both'}."]


def _function_sizes(elf: Elf) -> dict[str, int]:
    # ThinLTO ends the name of a static function that it shares with a hash of the module.
    return {re.sub(r"\.llvm\.\d+$", "", name): each.size for name, each in elf.functions().items()}


def _listing(theirs: Mapping[str, int], ours: Mapping[str, int]) -> str:
    """The names whose sizes differ, the largest difference first."""
    pairs = {name: (theirs.get(name, 0), ours.get(name, 0)) for name in {**theirs, **ours}}
    names = [name for name, (before, after) in pairs.items() if before != after]
    names.sort(key=lambda name: -abs(pairs[name][0] - pairs[name][1]))
    shown = ["{} {:,} -> {:,}".format(name, *pairs[name]) for name in names[:_DIFFERENCES_SHOWN]]
    rest = len(names) - len(shown)
    return ", ".join(shown) + (f", and {rest} more" if rest else "")


def _causes(
    link: Link, command: LinkCommand, objects: Mapping[str, Path], store: Inputs
) -> list[str]:
    """What is known to differ between the build and the corpus. Nothing here is a guess."""
    causes = []
    if not lld.is_lld(command.linker):
        causes.append(f"Your build links with {command.linker}, and the corpus with lld.")
    if command.plain.had_policy:
        causes.append("Your link applies a policy, and the corpus holds the plain build.")
    defaults = {each.module: store.paths[each.digest] for each in link.inputs if each.module}
    if unlike := [name for name, path in defaults.items() if _differ(objects[name], path)]:
        causes.append(
            f"For {len(unlike)} of {len(defaults)} modules, such as {unlike[0]}, the build's "
            "object is not what the command makes of today's source: it was built with a policy, "
            "by another compiler or before an edit."
        )
    if command.output.is_file():
        linked = os.path.getmtime(command.output)
        if newer := [name for name in defaults if os.path.getmtime(objects[name]) > linked]:
            causes.append(f"{objects[newer[0]]} is newer than your image.")
    return causes


def _differ(built: Path, default: Path) -> bool:
    """Whether two objects are known to have code or data of other sizes. Bitcode does not tell."""
    both = built.read_bytes(), default.read_bytes()
    if not all(data.startswith(_ELF) for data in both):
        return False
    return section_sizes(Elf(both[0])) != section_sizes(Elf(both[1]))
