"""The addresses of code that an image's data holds: in the vector table, and anywhere else."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.stack.code import Code

_VECTOR_NAME = re.compile("vector", re.IGNORECASE)
_WITHOUT_POINTERS = (".gnu", ".hash", ".note")


class Vectors(NamedTuple):
    place: range  # The table's own addresses.
    handlers: dict[int, int]  # By exception number, the handler's address. Reset is number 1.


def vectors(code: Code) -> Vectors:
    """The vector table, on a processor that has one."""
    file, table = code.file, code.machine.vector_table
    if not table:
        return Vectors(range(0), {})
    places = [
        (each.name, file.sections[each.section], each.address, each.size)
        for each in file.symbols
        if each.section and each.type == elf.OBJECT
    ]
    places += [(each.name, each, each.address, 0) for each in file.sections]
    for name, section, address, size in places:
        offset = address - section.address
        count = min((size or section.size - offset) // 4, table.most_slots)
        if not _is_loaded(section) or count < 2 or not 0 <= offset <= section.size - 4 * count:
            continue
        first, reset = file.pointers(section, offset, 2)
        is_named = reset == file.entry or _VECTOR_NAME.search(name)
        if not (is_named and table.begins(first, reset) and _is_handler(code, reset)):
            continue
        handlers = {}
        for number, word in enumerate(file.pointers(section, offset, count)):
            if _is_handler(code, word):
                handlers[number] = code.code_address(word)
            elif word and number and not size and number not in table.reserved_slots:
                break
        return Vectors(range(address, address + 4 * max(handlers) + 4), handlers)
    return Vectors(range(0), {})


def in_data(code: Code, skipped: range) -> set[int]:
    """What every aligned word outside functions and outside `skipped` would point to."""
    size, words = 8 if code.file.is_wide else 4, set[int]()
    without_pointers = (*_WITHOUT_POINTERS, *code.machine.unwind_sections)
    for section in code.file.sections:
        if _is_loaded(section) and not section.name.startswith(without_pointers):
            for start, end in _gaps(code, section, skipped):
                start += -start % size
                count = max(0, end - start) // size
                words.update(code.file.pointers(section, start - section.address, count))
    if code.machine.has_short_tables:
        words |= {half for word in words for half in divmod(word, 1 << 32)}
    return code.code_addresses(words)


def _gaps(code: Code, section: elf.Section, skipped: range) -> Iterator[tuple[int, int]]:
    position, end = section.address, section.address + section.size
    taken = [(skipped.start, skipped.stop)]
    if section.flags & elf.EXECUTE:
        bias = code.bias(section)
        taken += [(start - bias, start - bias + f.size) for start, f in code.functions.items()]
    for start, stop in sorted(taken):
        if section.address <= start < end:
            if position < start:
                yield position, start
            position = max(position, stop)
    if position < end:
        yield position, end


def _is_loaded(section: elf.Section) -> bool:
    return bool(section.flags & elf.ALLOC) and section.type != elf.NOBITS


def _is_handler(code: Code, word: int) -> bool:
    bits = code.machine.mode_bits
    return word & bits == bits and code.code_address(word) in code.functions
