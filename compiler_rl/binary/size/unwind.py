"""Each function's unwind entry and exception table, in `.eh_frame` or in the processor's index."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.binary.elf import Elf, Relocation, Section

_Place = tuple[int, int]  # A section's index, and an offset in it.


class Entry(NamedTuple):
    size: int
    is_frame: bool  # In `.eh_frame`, as opposed to an index.
    # The instructions for unwinding, if they fit the index. Equal neighbours share an entry.
    inline: int | None
    handlers: bytes = b""  # Its exception table.
    symbols: tuple[int, ...] = ()  # What that table refers to.


def entries(
    file: Elf, relocations: Mapping[int, Sequence[Relocation]]
) -> tuple[dict[_Place, Entry], set[int]]:
    """The entries by the place of their function, and the sections that they are made of."""
    found: list[tuple[_Place, Entry, _Place | None]] = []
    sections = set()
    own = file.machine.unwind_index
    for index, section in enumerate(file.sections):
        entry_bytes = own.entry_bytes if own and section.type == own.section_type else None
        if entry_bytes or section.name == ".eh_frame":
            sections.add(index)
            targets = _targets(file, section, relocations.get(index, ()))
            if entry_bytes:
                found += _index_entries(file, section, targets, entry_bytes)
            else:
                found += _frames(file, section, targets)
    # Tables may share a section. Each then ends where the next begins.
    starts = collections.defaultdict[int, set[int]](set)
    for _, _, table in found:
        if table:
            starts[table[0]].add(table[1])
    ends = {
        (index, start): end
        for index, offsets in starts.items()
        for ordered in [sorted(offsets)]
        for start, end in zip(ordered, [*ordered[1:], file.sections[index].size], strict=True)
    }
    complete = {}
    for function, entry, table in found:
        if table:
            (index, start), end = table, ends[table]
            used = (
                each.symbol for each in relocations.get(index, ()) if start <= each.offset < end
            )
            handlers = file.content(file.sections[index])[start:end]
            handlers += bytes(-len(handlers) % 4)
            entry = entry._replace(handlers=handlers, symbols=tuple(used))
        complete[function] = entry
    return complete, sections | set(starts)


def _targets(file: Elf, section: Section, relocations: Sequence[Relocation]) -> dict[int, _Place]:
    """Where the pointer at each offset of `section` leads, if that is within this object."""
    targets: dict[int, _Place] = {}
    for offset, kind, number, addend in relocations:
        symbol = file.symbols[number]
        if kind and symbol.section:
            if addend is None:
                addend = file.word(section, offset) & 0x7FFFFFFF & ~file.machine.mode_bits
            targets.setdefault(offset, (symbol.section, symbol.address + addend))
    return targets


def _frames(
    file: Elf, section: Section, targets: Mapping[int, _Place]
) -> Iterator[tuple[_Place, Entry, _Place | None]]:
    position = 0
    while position + 8 <= section.size:
        length = 4 + (file.word(section, position) & 0xFFFFFFFF)
        if file.word(section, position + 4) and (function := targets.get(position + 8)):
            # The table's address follows the function's start and length, and one length byte.
            places = (targets.get(position + at) for at in (17, 25) if at < length)
            table = next((each for each in places if each and each[0] != function[0]), None)
            yield function, Entry(length, True, None), table
        position += length


def _index_entries(
    file: Elf, section: Section, targets: Mapping[int, _Place], entry_bytes: int
) -> Iterator[tuple[_Place, Entry, _Place | None]]:
    for position in range(0, section.size, entry_bytes):
        if function := targets.get(position):
            table = targets.get(position + 4)
            inline = None if table else file.word(section, position + 4)
            yield function, Entry(entry_bytes, False, inline), table
