"""AArch64."""

import re

from compiler_rl.binary.arch import operations as ops
from compiler_rl.binary.arch.machine import (
    LandingPads,
    Machine,
)
from compiler_rl.binary.arch.operations import Instruction, Kind, Operation

_WRITES_NO_REGISTER = ("st", "cmp", "cmn", "tst", "ccm", "fcmp", "prfm", "msr")
_WRITEBACK = re.compile(r"\[(sp|x\d+)(?:, #(-?\w+)\]!|\], #(-?\w+))")
_REGISTER = re.compile(r"[wx]\d+|sp")


def _decode(mnemonic: str, operands: str) -> Instruction:
    operands = operands.partition("//")[0].strip()
    found = _operations(mnemonic, operands.split(", "))
    if match := _WRITEBACK.search(operands):
        return (Operation(Kind.ADD, match[1], match[1], int(match[2] or match[3], 0)), *found)
    return found


def _operations(name: str, words: list[str]) -> Instruction:
    if name in ("b", "bl"):
        return (Operation(Kind.CALL if name == "bl" else Kind.JUMP, number=int(words[0], 0)),)
    if name.startswith(("b.", "bc.")) or name in ("cbz", "cbnz", "tbz", "tbnz"):
        return (Operation(Kind.BRANCH, number=int(words[-1], 0)),)
    if name in ("brk", "udf"):
        return ops.STOP
    if name.startswith(("blr", "br")):
        return (Operation(Kind.CALL if name.startswith("blr") else Kind.JUMP, source=words[0]),)
    if name.startswith(("ret", "eret")):
        return ops.RETURN
    if name == "nop":
        return ops.PADDING
    if name.startswith(_WRITES_NO_REGISTER) or not _REGISTER.fullmatch(words[0]):
        return ()
    target = _whole(words[0])
    if name.startswith("ldp"):
        return ops.forget(map(_whole, words[:2]))
    return _arithmetic(name, target, words[1:]) or ops.forget([target])


def _arithmetic(name: str, target: str, words: list[str]) -> Instruction:
    if not words:
        return ()
    source, number = _whole(words[0]), ops.immediate(words[0])
    if number is not None:
        kinds = {"mov": Kind.SET, "adrp": Kind.SET, "adr": Kind.ADDRESS, "ldr": Kind.LITERAL}
        if name == "movk" and words[1:] == ["lsl #16"]:
            return (Operation(Kind.HIGH, target, target, number),)
        return (Operation(kinds[name], target, number=number),) if name in kinds else ()
    if name == "mov":
        return (Operation(Kind.ADD, target, source),)
    if name == "ldr" and words[-1] == "lsl #3]":
        return (Operation(Kind.LOAD, target),)
    if name not in ("add", "sub", "and"):
        return ()
    sign, number = -1 if name == "sub" else 1, ops.immediate(words[1])
    if name == "and":
        return () if number is None else ops.align(target, source, number, 64)
    if number is None:
        other = _whole(words[1]) if len(words) == 2 else "a shifted register"
        return (Operation(Kind.SUM, target, source, sign, other),)
    return (Operation(Kind.ADD, target, source, sign * number << 12 * (words[-1] == "lsl #12")),)


def _whole(register: str) -> str:
    return f"x{register[1:]}" if register.startswith("w") else register


MACHINE = Machine(
    "AArch64",
    number=183,
    copy_relocation=1024,
    # bti c, bti jc, paciasp and pacibsp
    landing_pads=LandingPads(frozenset({0xD503245F, 0xD50324DF, 0xD503233F, 0xD503237F})),
    decode=_decode,
    preserved=frozenset(f"x{number}" for number in range(19, 30)),
)
