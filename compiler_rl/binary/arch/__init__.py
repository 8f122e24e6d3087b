"""One file for each processor, with all that differs by processor.

A file here that defines `MACHINE` is found by itself. `machine.py` says what it must give.
"""

import functools
import importlib
import pkgutil

from compiler_rl.binary.arch.machine import Machine


@functools.cache
def known() -> dict[int, Machine]:
    """By their numbers in an ELF header."""
    names = (info.name for info in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {each.MACHINE.number: each.MACHINE for each in modules if hasattr(each, "MACHINE")}


def of(number: int) -> Machine:
    """A processor without a file has every default: its sizes can be read, but not its code."""
    return known().get(number) or Machine(f"ELF machine {number}", number)
