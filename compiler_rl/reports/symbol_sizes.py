"""Where two ELF files differ in flash and RAM, symbol by symbol."""

import collections
import dataclasses
import enum
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.symbols import source_name
from compiler_rl.reports.origins import Origin

_OUTLINED = re.compile(r"^OUTLINED_FUNCTION_\d+$")  # The numbers differ from build to build.


class Kind(enum.StrEnum):
    FUNCTION = "function"
    VARIABLE = "variable"
    SECTION = "section"  # What a section holds outside any symbol: strings, tables, padding.
    GROUP = "group"  # A source file or a library.


@dataclasses.dataclass(frozen=True)
class Row:
    name: str  # Demangled. Static namesakes share one row.
    kind: Kind
    old_flash: int = 0
    new_flash: int = 0
    old_ram: int = 0
    new_ram: int = 0

    @property
    def flash_growth(self) -> int:
        return self.new_flash - self.old_flash

    @property
    def ram_growth(self) -> int:
        return self.new_ram - self.old_ram


class _Piece(NamedTuple):
    names: tuple[str, ...]  # Several if they were folded.
    kind: Kind
    flash: int
    ram: int


class Grouped(NamedTuple):
    file: Elf
    origin: Origin | None = None  # Names the group of each symbol, which else has a row of its own.


def compare(old: Elf, new: Elf) -> list[Row]:
    return compare_groups([Grouped(old)], [Grouped(new)])


def compare_groups(
    old: Sequence[Grouped], new: Sequence[Grouped], apart: Collection[elf.Section] = ()
) -> list[Row]:
    """Every symbol of either side, those that changed most first.

    Each byte is in one row, but for those of the sections `apart`. So the columns add up to
    `sizes().flash` and `ram_bytes()`. If either side is stripped, both are compared by section.
    """
    by_symbol = all(any(has_symbols(each.file) for each in side) for side in (old, new))
    sides = [[p for each in side for p in _pieces(*each, by_symbol, apart)] for side in (old, new)]
    old_names, new_names = ({name for piece in side for name in piece.names} for side in sides)
    readable, shared = demangle(old_names | new_names), old_names & new_names
    totals = collections.defaultdict[tuple[str, Kind], list[int]](lambda: [0, 0, 0, 0])
    for side, pieces in enumerate(sides):
        for piece in pieces:
            # Folded symbols count under a name that the other file has too.
            name = min(piece.names, key=lambda each: (each not in shared, each))
            sizes = totals[readable[name], piece.kind]
            sizes[side] += piece.flash
            sizes[2 + side] += piece.ram
    rows = (Row(name, kind, *sizes) for (name, kind), sizes in totals.items() if any(sizes))
    return sorted(rows, key=lambda r: (-abs(r.flash_growth) - abs(r.ram_growth), r.name, r.kind))


def has_symbols(file: Elf) -> bool:
    return any(symbol.section for symbol in file.symbols)


def _pieces(
    file: Elf, origin: Origin | None, by_symbol: bool, apart: Collection[elf.Section]
) -> Iterator[_Piece]:
    places = _places(file) if by_symbol else {}
    for number, use in file.memory_use.items():
        section, position = file.sections[number], 0
        if section in apart:
            continue
        flash_left, ram_left = use.flash, use.ram
        for offset, symbols in sorted(places.get(number, {}).items()):
            start = max(offset, position)  # Routines in assembly may overlap.
            end = min(offset + max(symbol.size for symbol in symbols), section.size)
            flash = max(0, end - start) if use.flash else 0
            ram = max(0, end - max(start, use.shared)) if use.ram else 0
            position, flash_left, ram_left = max(position, end), flash_left - flash, ram_left - ram
            names = tuple(
                _OUTLINED.sub("OUTLINED_FUNCTION_*", source_name(symbol.name)) for symbol in symbols
            )
            kind = Kind.FUNCTION if symbols[0].type == elf.FUNC else Kind.VARIABLE
            if origin:
                names, kind = (origin(section, section.address + offset),), Kind.GROUP
            yield _Piece(names, kind, flash, ram)
        yield _Piece((section.name,), Kind.SECTION, flash_left, ram_left)


def _places(file: Elf) -> dict[int, dict[int, list[elf.Symbol]]]:
    """The functions and variables, by section and by their offset in it."""
    # A thread-local symbol's value counts from the first thread-local section.
    locals_start = min((s.address for s in file.sections if s.flags & elf.THREAD_LOCAL), default=0)
    places: dict[int, dict[int, list[elf.Symbol]]] = {}
    for symbol in file.symbols:
        if symbol.section and symbol.size and symbol.type in (elf.FUNC, elf.OBJECT, elf.TLS):
            address = symbol.address + (locals_start if symbol.type == elf.TLS else 0)
            with elf.naming_damage():
                offset = address - file.sections[symbol.section].address
            places.setdefault(symbol.section, {}).setdefault(offset, []).append(symbol)
    return places
