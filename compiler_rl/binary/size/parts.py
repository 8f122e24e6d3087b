"""An object as the functions and variables that a linker can keep, drop or fold."""

import bisect
import collections
import dataclasses
import functools
import zlib
from collections.abc import Container, Iterator

from compiler_rl.binary import elf
from compiler_rl.binary.arch.machine import Call, Unlinked
from compiler_rl.binary.elf import Elf, Relocation, Section, Symbol
from compiler_rl.binary.size import unwind
from compiler_rl.llvm.symbols import MERGED

# With -ffunction-sections, a function's jump and lookup tables are in sections named after it.
_TABLE_PREFIXES = (".rodata..Lswitch.table.", ".data.rel.ro..Lswitch.table.", ".rodata.")


@dataclasses.dataclass(slots=True)
class Part:
    """A function or a variable, or a section of data that has no symbol."""

    size: int  # With its padding and its own tables, before any relaxation.
    is_function: bool
    binding: int = elf.LOCAL
    has_symbol: bool = True
    # The names of all in its section, if it is not alone. The linker keeps them together.
    section_mates: tuple[str, ...] = ()
    offset: int = 0  # Where it would be if the object were linked by itself.
    shape: int = 0  # A checksum of all but the names that it refers to.
    references: list[str] = dataclasses.field(default_factory=list)  # In order, with repeats.
    pointers: int = 0  # The addresses in its data, which a loader may have to relocate.
    entry: unwind.Entry | None = None
    calls: tuple[Call, ...] = ()  # Those that the linker may shorten.
    members: tuple[str, ...] = ()  # The functions that have been merged into it, sorted.


def read(code: bytes, preferred: Container[str] = ()) -> dict[str, Part]:
    """The parts of the object `code`, in order. Of a part's names, one in `preferred` wins."""
    with elf.naming_damage():
        return _Reader(Elf(code), preferred).parts()


class _Reader:
    def __init__(self, file: Elf, preferred: Container[str]) -> None:
        self._file, self._relocations = file, file.relocations()
        self._relax = file.machine.relax
        self._entries, self._unwind_sections = unwind.entries(file, self._relocations)
        # By section, the symbol that stands for each of its addresses.
        self._defined = collections.defaultdict[int, dict[int, Symbol]](dict)
        for symbol in file.symbols:
            if symbol.section and symbol.type in (elf.FUNC, elf.OBJECT):
                places = self._defined[symbol.section]
                first = places.setdefault(symbol.address, symbol)
                places[symbol.address] = min(
                    first, symbol, key=lambda each: (each.name not in preferred, each.name)
                )
        self._members = collections.defaultdict[tuple[int, int], list[str]](list)
        merged = (each for each in file.symbols if each.section and each.name.endswith(MERGED))
        for symbol in sorted(merged, key=lambda each: each.name.removesuffix(MERGED), reverse=True):
            self._members[symbol.section, symbol.address].append(symbol.name.removesuffix(MERGED))
            self._defined[symbol.section][symbol.address] = symbol
        self._functions = {
            symbol.name
            for places in self._defined.values()
            for symbol in places.values()
            if symbol.type == elf.FUNC
        }
        self._owners = {
            index: owner
            for index, section in enumerate(file.sections)
            if index not in self._defined and (owner := self._owner(section))
        }
        self._targets = list(map(self._target, file.symbols))

    def parts(self) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        offset = 0
        for index, section in enumerate(self._file.sections):
            is_stored = section.flags & elf.ALLOC and section.type != elf.NOBITS and section.size
            # Equal strings and constants are merged, so they belong to no one.
            if not is_stored or section.flags & elf.MERGE:
                continue
            if index not in self._unwind_sections and index not in self._owners:
                parts.update(self._cut(index, section, offset))
                offset += section.size
        for index, owner in self._owners.items():
            section, part = self._file.sections[index], parts[owner]
            part.size += section.size
            self._add(part, section, self._relocations.get(index, []))
        for name, part in parts.items():
            if name in part.references:  # Recursion, and jump tables, do not keep it alive.
                part.references = [each for each in part.references if each != name]
        return parts

    def _cut(self, index: int, section: Section, offset: int) -> Iterator[tuple[str, Part]]:
        relocations, places = self._relocations.get(index, []), self._defined.get(index)
        if not places:
            part = Part(section.size, is_function=False, has_symbol=False)
            self._add(part, section, relocations)
            yield section.name, part
            return
        starts = sorted(places)
        mates = tuple(places[start].name for start in starts) if len(starts) > 1 else ()
        if mates:
            relocations = sorted(relocations, key=lambda each: each.offset)
        for start, end in zip(starts, [*starts[1:], section.size], strict=True):
            symbol, own = places[start], relocations
            if mates:
                first, last = (
                    bisect.bisect_left(relocations, at, key=lambda each: each.offset)
                    for at in (start, end)
                )
                own = relocations[first:last]
            calls, slack = self._relaxed(section, start, own)
            size = end - start - slack
            part = Part(
                size + (-size % max(section.alignment, 1) if end == section.size else 0),
                is_function=symbol.type == elf.FUNC,
                binding=symbol.binding,
                section_mates=mates,
                offset=offset + start,
                entry=self._entries.get((index, start)),
                calls=calls,
                members=tuple(reversed(self._members.get((index, start), ()))),
            )
            self._add(part, section, own, start, end)
            if part.entry:
                part.shape = zlib.crc32(part.entry.handlers, part.shape)
                part.references += (self._targets[each] for each in part.entry.symbols)
            yield symbol.name, part

    def _relaxed(
        self, section: Section, start: int, relocations: list[Relocation]
    ) -> tuple[tuple[Call, ...], int]:
        if not self._relax:
            return (), 0
        file, word = self._file, functools.partial(self._file.word, section)
        return self._relax(
            Unlinked(start, relocations, self._targets, word, file.flags, file.is_wide)
        )

    def _add(
        self,
        part: Part,
        section: Section,
        relocations: list[Relocation],
        start: int = 0,
        end: int | None = None,
    ) -> None:
        """Adds a stretch of `section` to the shape and references of `part`."""
        layout = [(at - start, kind, addend or 0) for at, kind, _, addend in relocations]
        checksum = zlib.crc32(self._file.content(section)[start:end], part.shape & 0xFFFFFFFF)
        part.shape = hash((checksum, *layout)) & 0xFFFFFFFF
        targets = self._targets
        part.references += [name for each in relocations if (name := targets[each.symbol])]
        if section.flags & elf.WRITE:
            part.pointers += len(relocations)

    def _owner(self, section: Section) -> str | None:
        """The function whose table `section` is."""
        for prefix in _TABLE_PREFIXES:
            if section.name.startswith(prefix):
                name = section.name[len(prefix) :]
                # A function's further tables end in a number, or in .rel.
                for each in (name, name.rpartition(".")[0], name.rsplit(".", 2)[0]):
                    if each in self._functions:
                        return each
        return None

    def _target(self, symbol: Symbol) -> str:
        """The part that a relocation against `symbol` refers to, or else a name for its place."""
        if not symbol.section:
            return symbol.name
        section, places = self._file.sections[symbol.section], self._defined.get(symbol.section)
        if not places:
            if section.flags & elf.MERGE:
                return f"{section.name}+{symbol.address}"
            return self._owners.get(symbol.section) or section.name
        if len(places) == 1:
            return next(iter(places.values())).name
        named = symbol.type != elf.SECTION and places.get(symbol.address)
        return named.name if named else section.name
