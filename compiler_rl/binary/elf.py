"""The sections, symbols and relocations of an ELF file.

Training reads thousands of objects a minute, so this parses the few tables it needs in place
instead of starting `llvm-readobj` or building an object per entry, as pyelftools does.
"""

import contextlib
import functools
import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from compiler_rl.binary import arch, memory
from compiler_rl.binary.arch.machine import Encoding, Machine
from compiler_rl.errors import InputError

MAGIC = b"\x7fELF"
# Types of sections.
SYMTAB, RELA, NOBITS, REL, DYNSYM, CREL = 2, 4, 8, 9, 11, 0x40000014
PROGBITS, NOTE = 1, 7
_DYNAMIC, _SYMTAB_SHNDX = 6, 18
# Flags of sections.
WRITE, ALLOC, EXECUTE, MERGE, THREAD_LOCAL = 1, 2, 4, 16, 0x400
# Types and bindings of symbols.
NO_TYPE, OBJECT, FUNC, SECTION, TLS = 0, 1, 2, 3, 6
LOCAL, GLOBAL, WEAK = 0, 1, 2

_LOAD, _INTERPRETER, _HEADERS = 1, 3, 6  # Types of segments.
_RELOCATABLE, _POSITION_INDEPENDENT = 1, 3  # Types of files.
_NEEDED, _FLAGS_1, _IS_EXECUTABLE = 1, 0x6FFFFFFB, 0x8000000  # In the dynamic section.
_SYSTEM_NOTES = frozenset(
    f".note.{name}" for name in ("ABI-tag", "tag", "android.ident", "netbsd.ident", "openbsd.ident")
)
_FIRST_RESERVED_INDEX, _EXTENDED_INDEX = 0xFF00, 0xFFFF


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class Segment(NamedTuple):
    type: int
    offset: int
    address: int
    load_address: int
    stored_size: int


class Symbol(NamedTuple):
    name: str
    type: int
    binding: int
    section: int  # 0 if it is not defined in a section of this file.
    address: int  # In an object, the offset in its section.
    size: int


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int | None  # None if it is stored in the bytes that are relocated.


class Sizes(NamedTuple):
    """The columns of `llvm-size`, but `text` and `data` have only what takes flash."""

    text: int
    data: int
    bss: int

    @property
    def flash(self) -> int:
        """Initialised data is stored beside the code, and copied to RAM at start-up."""
        return self.text + self.data


@contextlib.contextmanager
def naming_damage() -> Iterator[None]:
    """Turns what a truncated or garbled file makes a reader raise into an `InputError`."""
    try:
        yield
    except (IndexError, OverflowError, ValueError, struct.error) as error:
        raise InputError(f"An ELF file is damaged ({error}). Build it again.") from None


class Elf:
    def __init__(self, data: bytes) -> None:
        if data[:4] != MAGIC:
            raise InputError(
                "The compiler's output is not ELF, the only object format whose sizes compiler-rl "
                "measures. Build the corpus for an ELF target."
            )
        self._data = data
        with naming_damage():
            self.is_wide = data[4] == 2
            self._order = "<" if data[5] == 1 else ">"
            header = self._unpack("18xH20xQI8xHH", "18xH12xII8xHH", 0)
            self.machine_number, table, self.flags, count, names = header
            self.type, self.entry = self._unpack("16xH6xQ", "16xH6xI", 0)
            self.is_linked = self.type != _RELOCATABLE
            layouts = ("IIQQQQIIQ8x", "IIIIIIIII4x")
            first = self._unpack(*layouts, table)
            count, names = count or first[5], first[6] if names == _EXTENDED_INDEX else names
            rows = list(self._rows(*layouts, table, count * (64 if self.is_wide else 40)))
            strings = rows[names][4]
            self.sections = [Section(self._string(strings + row[0]), *row[1:]) for row in rows]

    @property
    def machine(self) -> Machine:
        return arch.of(self.machine_number)

    def sizes(self) -> Sizes:
        text = data = bss = 0
        for number, use in self.memory_use.items():
            section = self.sections[number]
            if not use.flash:
                bss += use.ram
            elif section.flags & (WRITE | EXECUTE) == WRITE:
                data += use.flash
            else:
                text += use.flash
        return Sizes(text, data, bss)

    def ram_bytes(self) -> int:
        """Variables, reserved space such as a stack, and code that start-up copies to RAM."""
        return sum(use.ram for use in self.memory_use.values())

    @functools.cached_property
    def memory_use(self) -> dict[int, memory.Use]:
        """By the index of each section that takes flash or RAM."""
        extents = {
            number: self._extent(section)
            for number, section in enumerate(self.sections)
            # lld's padding to the end of a page changes with every byte of code.
            if section.flags & ALLOC and section.size and section.name != ".relro_padding"
        }
        if self.is_linked and is_bare_metal(self) and not self._follows_headers(extents):
            return dict(zip(extents, memory.bare_metal(list(extents.values())), strict=True))
        return {number: memory.hosted(extent) for number, extent in extents.items()}

    def _follows_headers(self, numbers: Iterable[int]) -> bool:
        """Whether ELF's headers are loaded just before these sections, as without a script.

        Such an image is laid out in pages for a loader, and is not written to flash as it is.
        """
        return any(
            0 <= section.address - each.address - each.stored_size < max(section.alignment, 1)
            for each in self.segments
            if each.type == _HEADERS
            for section in map(self.sections.__getitem__, numbers)
        )

    def _extent(self, section: Section) -> memory.Extent:
        is_code = bool(section.flags & EXECUTE)
        # A script that puts .init_array among the code makes that section look writable.
        has_entry = is_code and 0 <= self.entry - section.address < section.size
        is_writable = bool(section.flags & WRITE) and not has_entry
        place = section.address, self.load_address(section), section.size, section.alignment
        return memory.Extent(*place, is_writable, is_code)

    def load_address(self, section: Section) -> int | None:
        """Where its bytes are stored, or None if it has none. Overlays differ only in this."""
        if section.type == NOBITS:
            return None
        for each in self.segments:
            if each.type == _LOAD and 0 <= section.offset - each.offset < each.stored_size:
                return each.load_address + section.offset - each.offset
        return section.address

    @functools.cached_property
    def segments(self) -> list[Segment]:
        with naming_damage():
            table, count = self._unpack("32xQ16xH", "28xI12xH", 0)
            size = count * (56 if self.is_wide else 32)
            return [Segment(*row) for row in self._rows("I4xQQQQ16x", "IIIII12x", table, size)]

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """The symbol table, in the order by which relocations refer to it."""
        return self._symbols(SYMTAB)

    @functools.cached_property
    def dynamic_symbols(self) -> list[Symbol]:
        return self._symbols(DYNSYM)

    @functools.cached_property
    def encoding(self) -> Encoding:
        return self.machine.encoding(each.name for each in self.symbols)

    def exported_names(self) -> frozenset[str]:
        """What a linked image offers to the dynamic loader."""
        return frozenset(symbol.name for symbol in self.dynamic_symbols if symbol.section)

    def function_names(self) -> frozenset[str]:
        """Every name of every function defined here."""
        return frozenset(each.name for each in self.symbols if each.type == FUNC and each.section)

    def functions(self) -> dict[str, Symbol]:
        """Every function defined here. Of several names for one address, the first counts."""
        places: dict[tuple[int, int], Symbol] = {}
        for symbol in self.symbols:
            if symbol.type == FUNC and symbol.section:
                places.setdefault((symbol.section, symbol.address), symbol)
        return {symbol.name: symbol for symbol in places.values()}

    def content(self, section: Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def word(self, section: Section, offset: int) -> int:
        """The signed 32 bits at `offset`."""
        return self._unpack("i", "i", section.offset + offset)[0]

    def pointers(self, section: Section, offset: int, count: int) -> tuple[int, ...]:
        """The `count` unsigned numbers at `offset`, each as wide as an address."""
        with naming_damage():
            return self._unpack(f"{count}Q", f"{count}I", section.offset + offset)

    def relocations(self) -> dict[int, list[Relocation]]:
        """Those of each section that is loaded, by that section's index."""
        with naming_damage():
            return {
                section.info: self._relocations(section)
                for section in self.sections
                if section.type in (RELA, REL, CREL) and self.sections[section.info].flags & ALLOC
            }

    def dynamic_relocations(self) -> list[Relocation]:
        """Those that the loader applies. Their offsets are addresses."""
        tables = (each for each in self.sections if each.type in (RELA, REL) and each.flags & ALLOC)
        with naming_damage():
            return [each for table in tables for each in self._relocations(table)]

    def dynamic_tags(self) -> dict[int, int]:
        tables = (each for each in self.sections if each.type == _DYNAMIC)
        with naming_damage():
            return {
                tag: value
                for table in tables
                for tag, value in self._rows("QQ", "II", table.offset, table.size)
            }

    def _relocations(self, section: Section) -> list[Relocation]:
        if section.type == CREL:
            return _compact_relocations(self.content(section))
        shift = 32 if self.is_wide else 8
        mask = (1 << shift) - 1
        if section.type == REL:
            rows = self._rows("QQ", "II", section.offset, section.size)
            return [Relocation(at, info & mask, info >> shift, None) for at, info in rows]
        rows = self._rows("QQq", "IIi", section.offset, section.size)
        return [Relocation(at, info & mask, info >> shift, addend) for at, info, addend in rows]

    def _symbols(self, kind: int) -> list[Symbol]:
        table = next((each for each in self.sections if each.type == kind), None)
        if table is None:
            return []
        mode_bits = self.machine.mode_bits
        with naming_damage():
            strings, symbols = self.sections[table.link].offset, []
            for row, extended in zip(self._symbol_rows(table), self._indices(kind), strict=False):
                name, info, section, address, size = row
                if section >= _FIRST_RESERVED_INDEX:
                    section = extended if section == _EXTENDED_INDEX else 0
                if mode_bits and info & 0xF == FUNC:
                    address &= ~mode_bits
                text = self._string(strings + name)
                symbols.append(Symbol(text, info & 0xF, info >> 4, section, address, size))
        return symbols

    def _symbol_rows(self, table: Section) -> Iterator[tuple[int, ...]]:
        rows = self._rows("IBxHQQ", "IIIBxH", table.offset, table.size)
        if self.is_wide:
            return rows
        return ((name, info, section, address, size) for name, address, size, info, section in rows)

    def _indices(self, kind: int) -> Iterator[int]:
        """Each symbol's section, in a file with too many for the symbol table's own field."""
        for section in self.sections:
            if section.type == _SYMTAB_SHNDX and kind == SYMTAB:
                return (index for (index,) in self._rows("I", "I", section.offset, section.size))
        return itertools.repeat(0)

    def _unpack(self, wide: str, narrow: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self._layout(wide, narrow), self._data, offset)

    def _rows(self, wide: str, narrow: str, offset: int, size: int) -> Iterator[tuple[int, ...]]:
        if offset + size > len(self._data):
            raise ValueError("a table goes past the end of the file")
        return struct.iter_unpack(self._layout(wide, narrow), self._data[offset : offset + size])

    def _layout(self, wide: str, narrow: str) -> str:
        return self._order + (wide if self.is_wide else narrow)

    def _string(self, offset: int) -> str:
        return self._data[offset : self._data.index(0, offset)].decode(errors="replace")


def is_bare_metal(file: Elf) -> bool:
    """Whether a linked image shows no sign of an operating system, whatever its triple was."""
    tags = file.dynamic_tags()
    return not (
        _NEEDED in tags
        or (file.type == _POSITION_INDEPENDENT and not tags.get(_FLAGS_1, 0) & _IS_EXECUTABLE)
        or any(each.type == _INTERPRETER for each in file.segments)
        or any(each.name in _SYSTEM_NOTES for each in file.sections)
    )


def _compact_relocations(data: bytes) -> list[Relocation]:
    """A CREL section: a count, and then each field as a difference from the entry before."""
    position = 0

    def number(signed: bool = False) -> int:
        nonlocal position
        value = bits = 0
        while bits < 77:
            byte = data[position]
            position += 1
            value |= (byte & 0x7F) << bits
            bits += 7
            if byte < 0x80:
                return value - (1 << bits) if signed and byte & 0x40 else value
        raise ValueError("a number in a CREL section is too long")

    header = number()
    has_addends, flag_bits = bool(header & 4), 3 if header & 4 else 2
    offset = symbol = kind = addend = 0
    relocations = []
    for _ in range(header >> 3):
        first = number()
        offset += first >> flag_bits
        symbol += number(signed=True) if first & 1 else 0
        kind += number(signed=True) if first & 2 else 0
        addend += number(signed=True) if first & 4 and has_addends else 0
        place = (offset << (header & 3)) & 0xFFFFFFFF  # A step back is stored as a wrap-around.
        relocations.append(Relocation(place, kind, symbol, addend if has_addends else None))
    return relocations
