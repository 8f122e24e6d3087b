"""The image offers the dynamic loader the same symbols, each of the same type and binding."""

from compiler_rl.binary import elf
from compiler_rl.binary.checks.image import Faults, Image
from compiler_rl.binary.elf import Elf

NAME = "exported symbols"


def faults(plain: Image, tuned: Image) -> Faults:
    before, after = _exports(plain.file), _exports(tuned.file)
    for name, symbol in (before | after).items():
        if name in before and name in after:
            if (before[name].type, before[name].binding) != (symbol.type, symbol.binding):
                yield f"{name} is exported with another type or binding", [name]
        elif not is_inline(symbol):
            yield f"{name} is {'no longer' if name in before else 'now'} exported", [name]


def is_inline(symbol: elf.Symbol) -> bool:
    """Whether it is of C++'s templates and inline functions, of which each user has a copy."""
    return symbol.binding == elf.WEAK and symbol.name.startswith(("_Z", "__clang_call_terminate"))


def _exports(file: Elf) -> dict[str, elf.Symbol]:
    # An executable's copy of a library's variable, such as `stderr`, is really an import.
    copy = file.machine.copy_relocation
    copies = {each.offset for each in file.dynamic_relocations() if each.type == copy}
    return {s.name: s for s in file.dynamic_symbols if s.section and s.address not in copies}
