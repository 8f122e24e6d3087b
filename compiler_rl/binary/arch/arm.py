"""Thumb and 32-bit Arm."""

import functools
import re
from collections.abc import Iterable

from compiler_rl.binary.arch import operations as ops
from compiler_rl.binary.arch.machine import (
    Encoding,
    LandingPads,
    Machine,
    UnwindIndex,
    VectorTable,
)
from compiler_rl.binary.arch.operations import SP, Instruction, Kind, Operation

_CONDITION = "(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
_MNEMONIC = re.compile(
    "(b|bl|blx|bx|bxns|blxns|cbn?z|tb[bh]|v?push|v?pop|v?ldm(?:ia|db)?|v?stm(?:ia|db)?|ldrd?"
    "|[su]m(?:ull|lal)|movw|movt|addw|subw|adr|bfc|udf|trap|nop|(?:mov|add|sub|bic|and|ls[lr])s?)"
    + _CONDITION
)
_WRITES_NO_REGISTER = ("str", "vstr", "cmp", "cmn", "tst", "teq", "it", "pld", "msr", "vcmp")
_WRITEBACK = re.compile(r"\[sp(?:, #(-?\w+)\]!|\], #(-?\w+))")
_REGISTER = re.compile(r"r\d+|lr|sp")
# An image's own attributes may be those of one input, and would leave `vpush` undecoded.
_THUMB_ONLY = ("--triple=thumbv8.1m.main", "--mattr=+mve.fp,+fp-armv8,+dsp,+pacbti,+8msecext")
_THUMB_AND_ARM = ("--triple=armv8a", "--mattr=+neon,+fp-armv8,+crc,+crypto")


def _encoding(symbol_names: Iterable[str]) -> Encoding:
    has_arm_code = any(name == "$a" or name.startswith("$a.") for name in symbol_names)
    return Encoding(_THUMB_AND_ARM) if has_arm_code else Encoding(_THUMB_ONLY, pointer_bits=1)


def _decode(mnemonic: str, operands: str) -> Instruction:
    operands, _, comment = operands.partition("@")
    operands = operands.strip()
    name, condition = _split(mnemonic)
    found = _operations(name, operands, comment.strip())
    if "[sp" in operands and (match := _WRITEBACK.search(operands)):
        found = ops.move_stack(int(match[1] or match[2], 0)) + found
    return tuple(each._replace(condition=condition) for each in found) if condition else found


@functools.cache
def _split(mnemonic: str) -> tuple[str, str]:
    name = mnemonic.partition(".")[0]
    match = _MNEMONIC.fullmatch(name)
    return (match[1], match[2] or "") if match else (name, "")


def _operations(name: str, operands: str, comment: str) -> Instruction:
    words = operands.split(", ")
    first = words[0]
    if name in ("b", "bl", "blx", "bx", "bxns", "blxns"):
        kind = Kind.CALL if name.startswith("bl") else Kind.JUMP
        if (address := ops.immediate(first)) is not None:
            return (Operation(kind, number=address),)
        if first == "pc":  # A veneer's switch to Arm code, which follows it.
            return (Operation(Kind.RELATIVE, "pc", number=4), Operation(kind, source="pc"))
        returns = first == "lr" and kind is Kind.JUMP
        return ops.RETURN if returns else (Operation(kind, source=first),)
    if name in ("cbz", "cbnz", "le", "letp", "wls"):
        return (Operation(Kind.BRANCH, number=ops.immediate(words[-1]) or 0),)
    if name in ("tbb", "tbh"):
        return (Operation(Kind.SWITCH),)
    if name in ("udf", "trap"):
        return ops.STOP
    if name == "nop" or (name == "mov" and operands in ("r8, r8", "r0, r0")):
        return ops.PADDING
    if name == "mov" and operands == "lr, pc":  # Armv4's call through a pointer begins so.
        return (Operation(Kind.CALL, source="pc"),)
    if "{" in operands:
        return _multiple(name, first, operands[operands.index("{") + 1 : operands.index("}")])
    if name.startswith(_WRITES_NO_REGISTER):
        return ()
    if first == "pc":
        return _jump(name, words, comment)
    if not _REGISTER.fullmatch(first):
        return ()
    if name == "ldr" and words[1] == "[pc" and comment:
        return (Operation(Kind.LITERAL, first, number=int(comment, 0)),)
    if name in ("ldrd", "umull", "smull", "umlal", "smlal"):
        return ops.forget(words[:2])
    return _arithmetic(name.removesuffix("s"), words) or ops.forget([first])


def _multiple(name: str, base: str, listed: str) -> Instruction:
    """An instruction with a list of registers."""
    registers = listed.split(", ")
    size = sum(8 if each.startswith("d") else 4 for each in registers)
    loads = name.removeprefix("v").startswith(("pop", "ldm"))
    found = ops.forget(each for each in registers if loads and _REGISTER.fullmatch(each))
    if name == "pop" and listed in ("r0", "r1", "r2", "r3"):  # Thumb-1 cannot pop into lr.
        found = (Operation(Kind.LINK, listed),)
    on_stack = name.endswith(("push", "pop")) or base == "sp!"
    if on_stack:
        found += ops.move_stack(-size if name.endswith(("push", "db")) else size)
    elif base.endswith("!"):
        found += ops.forget([base[:-1]])
    if loads and "pc" in registers:
        # With the stack pointer in the list, it is the return of the old APCS frames.
        returns = on_stack or base == SP or SP in registers
        return found + (ops.RETURN if returns else (Operation(Kind.JUMP, source="pc"),))
    return found


def _jump(name: str, words: list[str], comment: str) -> Instruction:
    """An instruction that writes the program counter."""
    if words[1] in ("lr", "[sp]"):
        return ops.RETURN
    jump = Operation(Kind.JUMP, source="pc")
    if name == "ldr" and words[1] == "[pc" and comment:
        return (Operation(Kind.LITERAL, "pc", number=int(comment, 0)), jump)
    if name == "add" or (name == "ldr" and words[-1] == "lsl #2]"):
        return (Operation(Kind.SWITCH),)
    if name == "mov":  # Thumb-2's table of branches. A call through a pointer uses `bx`.
        return (Operation(Kind.SWITCH, source=words[1]),)
    return (*ops.forget(["pc"]), jump)


def _arithmetic(name: str, words: list[str]) -> Instruction:
    target, number = words[0], ops.immediate(words[-1])
    if name == "bfc" and words[1] == "#0" and number:
        return (Operation(Kind.ALIGN, target, target, 1 << number),)
    if len(words) not in (2, 3):
        return ()
    source = words[-2]
    sign = {"add": 1, "addw": 1, "sub": -1, "subw": -1}.get(name)
    if number is None:
        if name == "mov" and len(words) == 2:
            return (Operation(Kind.ADD, target, words[1]),)
        return (Operation(Kind.SUM, target, source, sign, words[-1]),) if sign else ()
    if sign:
        return (Operation(Kind.ADD, target, source, sign * number),)
    if name in ("mov", "movw", "movt"):
        return (Operation(Kind.HIGH if name == "movt" else Kind.SET, target, target, number),)
    if name in ("lsl", "lsr"):
        return (Operation(Kind.SHIFT, target, source, number if name == "lsl" else -number),)
    if name in ("bic", "and"):
        return ops.align(target, source, ~number if name == "bic" else number, 32)
    return ()


def _begins_vectors(stack: int, reset: int) -> bool:
    """A Cortex-M's table begins with the top of the stack and a pointer to Thumb code."""
    return bool(stack and stack % 4 == 0 and reset & 1)


MACHINE = Machine(
    "Arm",
    number=40,
    mode_bits=1,  # It marks Thumb code.
    encoding=_encoding,
    copy_relocation=20,
    landing_pads=LandingPads(frozenset({0x800FF3AF, 0x800DF3AF})),  # bti, pacbti
    # Vendors keep checksums in the reserved slots.
    vector_table=VectorTable(_begins_vectors, most_slots=512, reserved_slots=(7, 8, 9, 10, 13)),
    unwind_index=UnwindIndex(0x70000001, entry_bytes=8, tables=".ARM.extab", prefix=".ARM.ex"),
    section_mark="ARM",
    decode=_decode,
    preserved=frozenset(f"r{number}" for number in range(4, 12)),
    switch_helpers=("__gnu_thumb1_case_",),
)
