"""The sizes in an ELF file: of the whole, and of each function.

Training reads thousands of objects a minute, so this parses the few tables it needs in place
instead of starting `llvm-readobj` or building an object per entry, as pyelftools does.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from compiler_rl.errors import InputError

_SYMTAB, _RELA, _NOBITS, _SYMTAB_SHNDX = 2, 4, 8, 18
_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_FUNC, _WEAK = 2, 2
_LOAD = 1
_ARM = 40
_EXTENDED_INDEX = 0xFFFF

# With -ffunction-sections, a function's tables are in sections called PREFIX + its name.
_TABLE_PREFIXES = (".gcc_except_table.", ".rodata.", ".ARM.extab.text.", ".ARM.exidx.text.")


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    name_offset: int
    info: int
    section: int
    value: int
    size: int


class Function(NamedTuple):
    size: int  # Code, unwind entry, and exception and jump tables.
    mergeable: bool  # The linker keeps one copy however many objects define it.


class Sizes(NamedTuple):
    """The columns of `llvm-size`."""

    text: int
    data: int
    bss: int


class Elf:
    def __init__(self, data: bytes) -> None:
        if data[:4] != b"\x7fELF":
            raise InputError(
                "The compiler's output is not ELF, the only object format whose sizes compiler-rl "
                "measures. Build the corpus for an ELF target."
            )
        self._data = data
        self._wide = data[4] == 2
        self._order = "<" if data[5] == 1 else ">"
        self._machine, table, count, names = self._unpack("18xH20xQ12xHH", "18xH12xI12xHH", 0)
        layouts = ("IIQQQQII16x", "IIIIIIII8x")
        first = self._unpack(*layouts, table)
        count, names = count or first[5], first[6] if names == _EXTENDED_INDEX else names
        rows = list(self._rows(*layouts, table, count * (64 if self._wide else 40)))
        self.sections = [Section(self._string(rows[names][4] + row[0]), *row[1:]) for row in rows]

    def sizes(self) -> Sizes:
        text = data = bss = 0
        for section in self.sections:
            if not section.flags & _ALLOC:
                continue
            if section.flags & _EXECUTE or not section.flags & _WRITE:
                text += section.size
            elif section.type == _NOBITS:
                bss += section.size
            else:
                data += section.size
        return Sizes(text, data, bss)

    def ram_bytes(self) -> int:
        """Of a linked image: what is writable, and code that start-up copies to where it runs."""
        table, count = self._unpack("32xQ16xH", "28xI12xH", 0)
        headers = self._rows("I12xQQ8xQ8x", "I4xII4xI8x", table, count * (56 if self._wide else 32))
        copied = [
            range(address, address + size)
            for kind, address, load_address, size in headers
            if kind == _LOAD and address != load_address
        ]
        return sum(
            section.size
            for section in self.sections
            if section.flags & _ALLOC
            and (section.flags & _WRITE or any(section.address in each for each in copied))
        )

    def function_names(self) -> frozenset[str]:
        """Every name of every function defined here."""
        return frozenset(
            self._string(self.sections[table.link].offset + symbol.name_offset)
            for table in self.sections
            if table.type == _SYMTAB
            for symbol in self._symbols(table)
            if symbol.info & 0xF == _FUNC and symbol.section
        )

    def functions(self) -> dict[str, Function]:
        """Every function defined here. Of several names for one address, the first counts."""
        table = next((each for each in self.sections if each.type == _SYMTAB), None)
        if table is None:
            return {}
        symbols = self._symbols(table)
        strings = self.sections[table.link].offset
        tables: dict[str, int] = {}
        for section in self.sections:
            for prefix in _TABLE_PREFIXES:
                if section.name.startswith(prefix):
                    owner = section.name[len(prefix) :]
                    tables[owner] = tables.get(owner, 0) + section.size
        unwind = self._unwind_sizes(symbols)
        address_mask = ~1 if self._machine == _ARM else ~0  # Bit 0 marks Thumb code.
        functions, seen = {}, set()
        for symbol in symbols:
            place = (symbol.section, symbol.value & address_mask)
            if symbol.info & 0xF == _FUNC and symbol.section and place not in seen:
                seen.add(place)
                name = self._string(strings + symbol.name_offset)
                size = symbol.size + tables.get(name, 0) + unwind.get(place, 0)
                functions[name] = Function(size, symbol.info >> 4 == _WEAK)
        return functions

    def _symbols(self, table: Section) -> list[Symbol]:
        rows = self._rows("IBxHQQ", "IIIBxH", table.offset, table.size)
        if not self._wide:
            rows = ((name, info, section, value, size) for name, value, size, info, section in rows)
        symbols = list(map(Symbol._make, rows))
        for section in self.sections:
            if section.type == _SYMTAB_SHNDX:
                for row, (index,) in enumerate(self._rows("I", "I", section.offset, section.size)):
                    if symbols[row].section == _EXTENDED_INDEX:
                        symbols[row] = symbols[row]._replace(section=index)
        return symbols

    def _unwind_sizes(self, symbols: list[Symbol]) -> dict[tuple[int, int], int]:
        """The length of each `.eh_frame` entry, by the section and offset that it describes."""
        sizes = {}
        for section in self.sections:
            if section.type != _RELA or self.sections[section.info].name != ".eh_frame":
                continue
            frames = self.sections[section.info]
            targets = {
                offset: (info >> (32 if self._wide else 8), addend)
                for offset, info, addend in self._rows("QQq", "IIi", section.offset, section.size)
            }
            position = 0
            while position + 8 <= frames.size:
                length = 4 + self._unpack("I", "I", frames.offset + position)[0]
                index, addend = targets.get(position + 8, (0, 0))
                if 0 < index < len(symbols):
                    sizes[symbols[index].section, symbols[index].value + addend] = length
                position += length
        return sizes

    def _unpack(self, wide: str, narrow: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self._layout(wide, narrow), self._data, offset)

    def _rows(self, wide: str, narrow: str, offset: int, size: int) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(self._layout(wide, narrow), self._data[offset : offset + size])

    def _layout(self, wide: str, narrow: str) -> str:
        return self._order + (wide if self._wide else narrow)

    def _string(self, offset: int) -> str:
        return self._data[offset : self._data.index(0, offset)].decode(errors="replace")
