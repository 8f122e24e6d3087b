"""RISC-V's calls, which an object holds in 8 bytes and the linker cuts to 4 or 2."""

from collections.abc import Sequence
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf, Relocation

_CALLS, _ALIGN, _RELAX = (18, 19), 43, 51  # Types of relocations.
_COMPRESSED = 1  # The ELF flag for the C extension.
_SHORT_REACH, _LONG_REACH = 1 << 11, 1 << 20


class Call(NamedTuple):
    callee: str
    offset: int  # In the caller, were all its earlier calls cut to 4 bytes.
    has_short_form: bool

    def saving(self, distance: int | None) -> int:
        """The bytes that the linker takes off. An unknown distance counts as a middling one."""
        if distance is None:
            return 4
        if self.has_short_form and -_SHORT_REACH <= distance < _SHORT_REACH:
            return 6
        return 4 if -_LONG_REACH <= distance < _LONG_REACH else 0


def relaxable(
    file: Elf,
    section: elf.Section,
    start: int,
    relocations: Sequence[Relocation],
    targets: Sequence[str],
) -> tuple[tuple[Call, ...], int]:
    """The calls among a function's `relocations`, and its padding that the linker takes out."""
    if file.machine != elf.RISCV:
        return (), 0
    marked = {each.offset for each in relocations if each.type == _RELAX}
    calls: list[Call] = []
    for offset, kind, symbol, _ in relocations:
        if kind in _CALLS and offset in marked:
            link_register = file.word(section, offset + 4) >> 7 & 31
            # c.j links to no register, and c.jal, which only RV32 has, to the first.
            fits = link_register == 0 or (link_register == 1 and not file.is_wide)
            short = bool(file.flags & _COMPRESSED and fits)
            calls.append(Call(targets[symbol], offset - start - 4 * len(calls), short))
    # An object has room for the most padding that can be needed, and about half of it stays.
    slack = sum((each.addend or 0) // 4 * 2 for each in relocations if each.type == _ALIGN)
    return tuple(calls), slack
