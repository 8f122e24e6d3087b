"""The sizes of an object's types and the places of their members, from its debug information."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain

_ENTRY = re.compile(r"^(0x[0-9a-f]+):( +)DW_TAG_(\w+)\n((?: +DW_AT_.*\n)*)", re.MULTILINE)
_ATTRIBUTE = re.compile(r'DW_AT_(\w+)\t\("?(.*?)"?\)$', re.MULTILINE)
_TYPES = ("structure_type", "class_type", "union_type", "enumeration_type")

Layouts = Mapping[str, Set[tuple[object, ...]]]  # Types in different scopes may share a name.


@dataclasses.dataclass
class _Entry:
    tag: str
    attributes: dict[str, str]
    children: list["_Entry"] = dataclasses.field(default_factory=list)

    def number(self, name: str) -> int:
        return int(self.attributes.get(name, "0"), 0)


def read(toolchain: Toolchain, file: Path) -> Layouts:
    text = process.run([str(toolchain.tool("llvm-dwarfdump")), str(file)], timeout=600).stdout
    entries, parents = dict[str, _Entry](), dict[int, _Entry]()
    for offset, indent, tag, attributes in _ENTRY.findall(text):
        entry = _Entry(tag, dict(_ATTRIBUTE.findall(attributes)))
        entries[offset] = parents[len(indent)] = entry
        if parent := parents.get(len(indent) - 2):
            parent.children.append(entry)
    found = collections.defaultdict(set)
    for entry in entries.values():
        kind = entry
        if entry.tag in ("typedef", "variable"):  # A type without a name goes by theirs.
            kind = entries.get(entry.attributes.get("type", "").partition(" ")[0], entry)
        is_named = "name" in entry.attributes and (kind is entry or "name" not in kind.attributes)
        if is_named and kind.tag in _TYPES and "byte_size" in kind.attributes:
            found[entry.attributes["name"]].add((kind.number("byte_size"), *_places(kind)))
    return found


def differing(some: Layouts, others: Layouts) -> list[str]:
    return sorted(
        name for name in some.keys() & others.keys() if some[name].isdisjoint(others[name])
    )


def _places(kind: _Entry) -> Iterator[tuple[str, int]]:
    """Each member's name and first bit. Each compiler has its own name for a hidden one."""
    for each in kind.children:
        is_plain = {"artificial", "declaration"}.isdisjoint(each.attributes)
        if each.tag == "member" and "name" in each.attributes and is_plain:
            place = 8 * each.number("data_member_location") + each.number("data_bit_offset")
            yield each.attributes["name"], place
