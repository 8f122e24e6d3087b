"""Each table of handlers that the link keeps has the same length, and the same in each slot."""

import re
from collections.abc import Iterator

from compiler_rl.binary import elf
from compiler_rl.binary.checks.image import Faults, Image
from compiler_rl.llvm.symbols import source_name

NAME = "vector tables"

_VECTOR_NAME = re.compile("(?!_Z).*vector", re.IGNORECASE)
# Sections whose content the compiler may change, as when it runs a constructor at compile time.
_COMPILERS_OWN = re.compile("data|got|init_array|fini_array|[cd]tors|eh_frame|except")

_Slots = list[tuple[str, ...]]  # The names of each slot's function, if it has one.


def faults(plain: Image, tuned: Image) -> Faults:
    now = {name: (section, start, end) for name, section, start, end in _places(tuned)}
    for name, before in tables(plain).items():
        handlers = {handler for slot in before for handler in slot}
        if name not in now:
            yield f"the table {name} is gone", handlers
        elif len(after := _slots(tuned, *now[name])) != len(before):
            yield f"the table {name} has {len(after)} slots instead of {len(before)}", handlers
        else:
            for number, (old, new) in enumerate(zip(before, after, strict=True)):
                if old and not set(old) & set(new):
                    yield f"slot {number} of {name} no longer leads to {old[0]}", [*old, *new]


def tables(image: Image) -> dict[str, _Slots]:
    """By the name of its symbol or section. An image does not record what a script keeps."""
    found, seen = {}, set()
    for name, section, start, end in _places(image):
        if start not in seen and _is_table(image, name, section, start, end):
            slots = _slots(image, section, start, end)
            if any(slots):
                found[name] = slots
                seen.add(start)
    return found


def _places(image: Image) -> Iterator[tuple[str, elf.Section, int, int | None]]:
    """Each variable, label and section, with its end if that is known."""
    sections = image.file.sections

    def is_stored(section: elf.Section) -> bool:
        return bool(section.flags & elf.ALLOC) and section.type == elf.PROGBITS

    for symbol in image.file.symbols:
        is_label = symbol.type == elf.NO_TYPE and _VECTOR_NAME.match(symbol.name)
        if (symbol.type == elf.OBJECT or is_label) and is_stored(sections[symbol.section]):
            end = symbol.address + symbol.size if symbol.size else None
            yield source_name(symbol.name), sections[symbol.section], symbol.address, end
    for section in filter(is_stored, sections):
        yield section.name, section, section.address, None


def _is_table(image: Image, name: str, section: elf.Section, start: int, end: int | None) -> bool:
    if not section.address <= start < section.address + section.size:
        return False
    is_first, is_named = start == section.address, bool(_VECTOR_NAME.match(name))
    table, mark = image.file.machine.vector_table, image.file.machine.section_mark
    head_end = start + 2 * image.word_size
    if table and head_end <= (end or section.address + section.size):
        first, reset, *_ = [*image.words(section, start, head_end).values(), 0, 0]
        is_likely = is_named or reset == image.file.entry
        if is_likely and table.begins(first, reset) and image.target(reset):
            return True
    if section.flags & elf.EXECUTE:  # Only a script puts data before the code.
        return end is not None and (is_first or is_named)
    if _COMPILERS_OWN.search(section.name) or (mark and mark in section.name):
        return end is not None and is_named and elf.is_bare_metal(image.file)
    # Any name may stand for ordinary data, so this takes a section that holds nothing but tables.
    inside = [each for each in image.variables if image.file.sections[each.section] == section]
    return (end is not None or not inside) and all(
        any(_slots(image, section, each.address, each.address + each.size)) for each in inside
    )


def _slots(image: Image, section: elf.Section, start: int, end: int | None) -> _Slots:
    """A table without a size, as in assembly, ends with the last of its run of handlers."""
    limit = section.address + section.size
    if end is None:
        later = [each.address for each in image.functions] + [s.address for s in image.variables]
        limit = min([limit, *(address for address in later if address > start)])
    table = image.file.machine.vector_table
    free = (0, *table.reserved_slots) if table else (0,)
    slots: _Slots = []
    for number, word in enumerate(image.words(section, start, min(end or limit, limit)).values()):
        target = image.target(word)
        if end is None and word and not target and number not in free:
            break
        slots.append(target.names if target else ())
    while end is None and slots and not slots[-1]:
        slots.pop()
    return slots
