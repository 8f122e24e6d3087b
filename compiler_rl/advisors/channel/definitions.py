"""The functions that a module defines, as the optimiser sees them just before it inlines.

LLVM is told to print the module to a file there. That costs about 2% of a compile, and works alike
for sources, bitcode and both kinds of LTO.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors.channel import hot

# Runs once in every pipeline that has an inliner, ahead of it.
_PASS = "called-value-propagation"
_DEFINITION = re.compile(rb'\ndefine [^@\n]*@("[^"]*"|[^(]*)\((.*)')
_SOURCE = re.compile(rb'\nsource_filename = (".*")')
_SECTION = re.compile(rb' section "([^"]*)"')
_GROUP = re.compile(rb"\)[^#()]* (#\d+)")
_LEVEL = re.compile(rb"\nattributes (#\d+) = \{(?:[^\n]* opt(size|none) )?")
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")


class Definitions(NamedTuple):
    modules: frozenset[str]
    triple: str
    source: str  # The name of the source file, without its folder.
    sections: dict[str, str]  # By function; empty for one without a section of its own.
    for_speed: frozenset[str]  # The functions that are optimised, but not with -Os or -Oz.
    for_size: frozenset[str]
    hot: frozenset[str]  # If they were asked for.


def options(folder: str | Path, before: str = _PASS, *, find_hot: bool = False) -> list[str]:
    before += f",{hot.PASS}" * find_hot
    return [f"-print-before={before}", f"-ir-dump-directory={folder}"]


def take(folder: Path, *, find_hot: bool = False) -> Definitions:
    """Reads and removes what was printed to `folder`. Call it while the compiler waits."""
    modules, hot_names, triple, source = set(), set[str](), "", ""
    by_level: dict[bytes, set[str]] = {b"": set(), b"size": set(), b"none": set()}
    sections: dict[str, str] = {}
    for path in sorted(folder.glob("*.ll")):
        text = path.read_bytes()
        path.unlink()
        modules.add(_first(rb"; ModuleID = '(.*)'", text))
        triple = _first(rb'\ntarget triple = "(.*)"', text)
        if named := _SOURCE.search(text):
            source = os.path.basename(_symbol(named[1]))
        hot_names.update(map(_symbol, hot.functions(text) if find_hot else ()))
        levels = dict(_LEVEL.findall(text))
        for name, rest in _DEFINITION.findall(text):
            if (group := _GROUP.search(rest)) and group[1] in levels:
                by_level[levels[group[1]]].add(_symbol(name))
            if b" section " in rest and (section := _SECTION.search(rest)):
                sections[_symbol(name)] = section[1].decode(errors="replace")
            else:
                sections.setdefault(_symbol(name), "")
    for_speed, for_size = frozenset(by_level[b""]), frozenset(by_level[b"size"])
    return Definitions(
        frozenset(modules), triple, source, sections, for_speed, for_size, frozenset(hot_names)
    )


def _first(pattern: bytes, text: bytes) -> str:
    match = re.search(pattern, text)
    return os.fsdecode(match[1]) if match else ""


def _symbol(name: bytes) -> str:
    if name[:1] == b'"':
        name = _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), name[1:-1])
    return name.removeprefix(b"\x01").decode(errors="replace")
