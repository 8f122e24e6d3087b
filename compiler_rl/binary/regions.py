"""How full an image leaves each region of its linker script."""

from collections.abc import Sequence
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf, Section
from compiler_rl.llvm import script_memory
from compiler_rl.llvm.linker_script import Group
from compiler_rl.llvm.script_memory import Memory

_ROUND = 1024  # The size of any memory is a multiple of this.


class Usage(NamedTuple):
    used: int  # From its origin to its last byte, as the linker's --print-memory-usage has it.
    length: int
    has_code: bool = False


def memory_of(file: Elf, scripts: Sequence[Group]) -> Memory:
    return script_memory.read(scripts, {each.name: each.address for each in file.symbols})


def usage(file: Elf, memory: Memory, heap: Section | None = None) -> dict[str, Usage]:
    """By region. A section that overflows one still counts there, and `heap` does not count."""
    regions = {each.name: each for each in memory.regions}
    found = {name: Usage(0, each.length) for name, each in regions.items()}
    last: list[str | None] = [None, None]
    freed = dict.fromkeys(regions, 0)
    for section in _placed(file):
        load = file.load_address(section)
        places = [section.address, load if load != section.address else None]
        for side, named in enumerate(memory.sections.get(section.name, (None, None))):
            if (start := places[side]) is None:
                continue
            holders = (r.name for r in memory.regions if 0 <= start - r.origin < r.length)
            last[side] = name = named if named in regions else next(holders, last[side])
            if name and start >= regions[name].origin:
                used = max(found[name].used, start + section.size - regions[name].origin)
                has_code = found[name].has_code or bool(section.flags & elf.EXECUTE)
                found[name] = Usage(used, regions[name].length, has_code)
                freed[name] += section.size * (section == heap)
    return {name: each._replace(used=each.used - freed[name]) for name, each in found.items()}


def filling_heaps(old: Elf, new: Elf) -> tuple[Section, Section] | None:
    """Each image's heap, if that only fills what the variables leave of RAM."""
    before, after = (next((s for s in _placed(f) if _is_heap(s)), None) for f in (old, new))
    if not (before and after and _end(before) == _end(after)):
        return None
    end = _end(after)
    for each in _placed(new):  # The stack may follow.
        end = _end(each) if each.address == end and each.type == elf.NOBITS else end
    is_chosen = before.size == after.size and not after.size % (_ROUND // 4)
    return None if end % _ROUND or is_chosen else (before, after)


def _is_heap(section: Section) -> bool:
    return section.type == elf.NOBITS and "heap" in section.name.lower()


def _end(section: Section) -> int:
    return section.address + section.size


def _placed(file: Elf) -> list[Section]:
    """Thread-local variables without a value take no room of their own."""
    sections = (file.sections[number] for number in file.memory_use)
    return [s for s in sections if not (s.flags & elf.THREAD_LOCAL and s.type == elf.NOBITS)]
