"""RISC-V, of 32 and 64 bits."""

import re

from compiler_rl.binary.arch import operations as ops
from compiler_rl.binary.arch.machine import (
    Call,
    LandingPads,
    Machine,
    Unlinked,
)
from compiler_rl.binary.arch.operations import Instruction, Kind, Operation

_BRANCH = re.compile(r"b(eq|ne|lt|ge|gt|le)[uz]?")
_WRITES_NO_REGISTER = ("sb", "sh", "sw", "sd", "fsh", "fsw", "fsd", "csrw", "csrs", "csrc")
# Vendors' instructions that jump, or move the stack pointer without naming it.
_VENDOR_CONTROL = ("qc.b", "qc.e.b", "qc.e.j", "qc.c.mi", "qc.cm.p", "cv.beq", "cv.bne", "nds.bb")
_MEMORY = re.compile(r"(-?\w+)\((\w+)\)")
_MILLICODE_LINK = "t0"  # Outlined functions and -msave-restore return through it.

_CALLS, _ALIGN, _RELAX = (18, 19), 43, 51  # Types of relocations.
_COMPRESSED = 1  # The ELF flag for the C extension.
_SHORT_FORM, _LONG_FORM = (1 << 11, 6), (1 << 20, 4)  # Reach and saving.


def _decode(name: str, operands: str) -> Instruction:
    words = operands.partition("#")[0].strip().split(", ")
    if name in ("j", "jal", "jr", "jalr"):
        return _jump(name, words)
    if _BRANCH.fullmatch(name):
        return (Operation(Kind.BRANCH, number=int(words[-1], 0)),)
    if name in ("ret", "mret", "sret"):
        return ops.RETURN
    if name == "unimp":
        return ops.STOP
    if name == "nop":
        return ops.PADDING
    if name.startswith(("cm.push", "cm.pop")):
        return ops.move_stack(int(words[-1], 0)) + (ops.RETURN if "ret" in name else ())
    if name in ("cm.jt", "cm.jalt"):  # Through a table that a control register points to.
        return (Operation(Kind.JUMP if name == "cm.jt" else Kind.CALL, source="jvt"),)
    if name.startswith(_VENDOR_CONTROL):
        return ops.UNDECODED
    if name in _WRITES_NO_REGISTER or len(words) < 2:
        return ()
    return _arithmetic(name, words) or ops.forget(words[:1])


def _jump(name: str, words: list[str]) -> Instruction:
    kind = Kind.CALL if name.startswith("jal") else Kind.JUMP
    if words[:-1] == [_MILLICODE_LINK]:
        kind = Kind.MILLICODE
    if name in ("j", "jal"):
        return (Operation(kind, number=int(words[-1], 0)),)
    if match := _MEMORY.fullmatch(words[-1]):
        return (Operation(kind, source=match[2], number=int(match[1], 0)),)
    if name == "jr" and words == [_MILLICODE_LINK]:
        return ops.RETURN
    return (Operation(kind, source=words[-1]),)


def _arithmetic(name: str, words: list[str]) -> Instruction:
    target, source, number = words[0], words[1], ops.immediate(words[-1])
    if name in ("lw", "ld") and (match := _MEMORY.fullmatch(source)):
        return (Operation(Kind.LOAD, target, match[2], int(match[1], 0)),)
    if name == "mv":
        return (Operation(Kind.ADD, target, source),)
    if name in ("add", "sub"):
        return (Operation(Kind.SUM, target, source, 1 if name == "add" else -1, words[2]),)
    if name in ("sh2add", "sh3add"):
        return (Operation(Kind.SUM, target, words[2], 1, "a shifted register"),)
    if number is None:
        return ()
    if name in ("lui", "auipc"):
        upper = ((number ^ 0x80000) - 0x80000) << 12
        return (Operation(Kind.SET if name == "lui" else Kind.RELATIVE, target, number=upper),)
    if name == "li":
        return (Operation(Kind.SET, target, number=number),)
    if name in ("addi", "addiw"):
        return (Operation(Kind.ADD, target, source, number),)
    if name in ("slli", "srli"):
        return (Operation(Kind.SHIFT, target, source, number if name == "slli" else -number),)
    return ops.align(target, source, number, 32) if name == "andi" else ()


def _relax(function: Unlinked) -> tuple[tuple[Call, ...], int]:
    """An object holds a call in 8 bytes, which the linker cuts to 4 or 2."""
    relocations, usual = function.relocations, _LONG_FORM[1]
    marked = {offset for offset, kind, _, _ in relocations if kind == _RELAX}
    calls: list[Call] = []
    for offset, kind, symbol, _ in relocations:
        if kind in _CALLS and offset in marked:
            link_register = function.word(offset + 4) >> 7 & 31
            # c.j links to no register, and c.jal, which only RV32 has, to the first.
            fits = link_register == 0 or (link_register == 1 and not function.is_wide)
            is_short = function.flags & _COMPRESSED and fits
            forms = (_SHORT_FORM, _LONG_FORM) if is_short else (_LONG_FORM,)
            place = offset - function.start - usual * len(calls)
            calls.append(Call(function.targets[symbol], place, forms, usual))
    # An object has room for the most padding that can be needed, and about half of it stays.
    slack = sum((addend or 0) // 4 * 2 for _, kind, _, addend in relocations if kind == _ALIGN)
    return tuple(calls), slack


MACHINE = Machine(
    "RISC-V",
    number=243,
    copy_relocation=4,
    landing_pads=LandingPads(frozenset({0x017}), mask=0xFFF),  # lpad
    relax=_relax,
    decode=_decode,
    preserved=frozenset(f"s{number}" for number in range(12)),
    splits_addresses=True,
    has_short_tables=True,
    millicode=("__riscv_save_", "__riscv_restore_"),
)
