"""The source file or the library that each function and variable of an image comes from."""

import bisect
import collections
import os
import re
from collections.abc import Callable
from pathlib import Path

from compiler_rl.binary.elf import Section
from compiler_rl.errors import InputError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import files

Origin = Callable[[Section, int], str]  # Of what is at an address.

_LOCATED = re.compile(r"^([0-9a-f]+) .*\t(.+):\d+$", re.MULTILINE)
# An output section's name, or else an input section's address, size and file.
_LLD_ROW = re.compile(
    r"^ *(?P<at>[0-9a-f]+) +[0-9a-f]+ +(?P<size>[0-9a-f]+) +\d+ "
    r"(?:(?P<name>[^\s=]+)| {8}(?P<file>\S.*):\(.*\))$",
    re.MULTILINE,
)
_GNU_ROW = re.compile(
    r"^(?P<name>[^\s(]+)(?= +0x|$)|\s0x(?P<at>[0-9a-f]+) +0x(?P<size>[0-9a-f]+) (?P<file>\S.*)$",
    re.MULTILINE,
)


def source_files(toolchain: Toolchain, image: bytes, name: Path) -> Origin:
    """By their names alone, as two builds are seldom made in one folder."""
    command = [str(toolchain.tool("llvm-nm")), "--line-numbers", "--defined-only", "-"]
    listing = process.run(command, timeout=3600, stdin=image).stdout
    found = {int(at, 16) & ~1: os.path.basename(file) for at, file in _LOCATED.findall(listing)}
    if not found:
        raise InputError(f"{name} has no debug information, which names the files. Build with -g.")
    return lambda section, address: found.get(address & ~1, "(no debug information)")


def libraries(link_map: Path) -> Origin:
    """`link_map` is what lld or GNU ld writes with -Map."""
    text, spans = files.read_text(link_map), collections.defaultdict(list)
    _, is_gnu, rest = text.partition("Linker script and memory map")
    output = ""
    for row in _GNU_ROW.finditer(rest) if is_gnu else _LLD_ROW.finditer(text):
        output = row["name"] or output
        if row["file"] and (size := int(row["size"], 16)):
            archive = re.fullmatch(r"(.+)\(.+\)", row["file"])
            name = os.path.basename(archive[1]) if archive else "(objects, and all code of LTO)"
            spans[output].append((int(row["at"], 16), size, name))
    if not spans:
        raise InputError(f"{link_map} is not a map of lld or GNU ld. Link with -Wl,-Map=FILE.")
    for each in spans.values():
        each.sort()

    def origin(section: Section, address: int) -> str:
        own = spans[section.name]
        after = bisect.bisect_right(own, address, key=lambda span: span[0])
        holders = (name for start, size, name in own[after - 1 : after] if address < start + size)
        return next(holders, "(not in the map)")

    return origin
