"""The sections, symbols and relocations of an ELF file.

Training reads thousands of objects a minute, so this parses the few tables it needs in place
instead of starting `llvm-readobj` or building an object per entry, as pyelftools does.
"""

import contextlib
import functools
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from compiler_rl.errors import InputError

MAGIC = b"\x7fELF"
# Types of sections.
SYMTAB, RELA, NOBITS, REL, DYNSYM, CREL, ARM_EXIDX = 2, 4, 8, 9, 11, 0x40000014, 0x70000001
_SYMTAB_SHNDX = 18
# Flags of sections.
WRITE, ALLOC, EXECUTE, MERGE = 1, 2, 4, 16
# Types and bindings of symbols.
NO_TYPE, OBJECT, FUNC, SECTION, TLS = 0, 1, 2, 3, 6
LOCAL, GLOBAL, WEAK = 0, 1, 2
# Machines.
ARM, X86_64, AARCH64, RISCV = 40, 62, 183, 243

_LOAD = 1
_RELOCATABLE = 1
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

    @property
    def is_bss(self) -> bool:
        """Whether it is zeroed memory, which takes no flash."""
        return self.type == NOBITS and self.flags & (WRITE | EXECUTE) == WRITE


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
    """The columns of `llvm-size`."""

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
            self.machine, table, self.flags, count, names = header
            kind, self.entry = self._unpack("16xH6xQ", "16xH6xI", 0)
            self.is_linked = kind != _RELOCATABLE
            layouts = ("IIQQQQIIQ8x", "IIIIIIIII4x")
            first = self._unpack(*layouts, table)
            count, names = count or first[5], first[6] if names == _EXTENDED_INDEX else names
            rows = list(self._rows(*layouts, table, count * (64 if self.is_wide else 40)))
            strings = rows[names][4]
            self.sections = [Section(self._string(strings + row[0]), *row[1:]) for row in rows]

    def sizes(self) -> Sizes:
        text = data = bss = 0
        for section in self.sections:
            if not section.flags & ALLOC:
                continue
            if section.flags & EXECUTE or not section.flags & WRITE:
                text += section.size
            elif section.type == NOBITS:
                bss += section.size
            else:
                data += section.size
        return Sizes(text, data, bss)

    def ram_bytes(self) -> int:
        return sum(section.size for section in self.ram_sections())

    def ram_sections(self) -> list[Section]:
        """Of a linked image: what is writable, and code that start-up copies to where it runs."""
        with naming_damage():
            table, count = self._unpack("32xQ16xH", "28xI12xH", 0)
            size = count * (56 if self.is_wide else 32)
            headers = list(self._rows("I12xQQ8xQ8x", "I4xII4xI8x", table, size))
        copied = [
            range(address, address + size)
            for kind, address, load_address, size in headers
            if kind == _LOAD and address != load_address
        ]

        def is_in_ram(section: Section) -> bool:
            # A script that puts .init_array among the code makes that section look writable.
            has_entry = section.flags & EXECUTE and 0 <= self.entry - section.address < section.size
            is_writable = section.flags & WRITE and not has_entry
            return bool(is_writable or any(section.address in each for each in copied))

        return [each for each in self.sections if each.flags & ALLOC and is_in_ram(each)]

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """The symbol table, in the order by which relocations refer to it."""
        return self._symbols(SYMTAB)

    def exported_names(self) -> frozenset[str]:
        """What a linked image offers to the dynamic loader."""
        return frozenset(symbol.name for symbol in self._symbols(DYNSYM) if symbol.section)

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
        with naming_damage():
            strings, symbols = self.sections[table.link].offset, []
            for row, extended in zip(self._symbol_rows(table), self._indices(kind), strict=False):
                name, info, section, address, size = row
                if section >= _FIRST_RESERVED_INDEX:
                    section = extended if section == _EXTENDED_INDEX else 0
                if self.machine == ARM and info & 0xF == FUNC:
                    address &= ~1  # Bit 0 marks Thumb code.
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
