"""x86-64. Instructions are in AT&T syntax."""

import re

from compiler_rl.binary.arch import operations as ops
from compiler_rl.binary.arch.machine import (
    LandingPads,
    Machine,
)
from compiler_rl.binary.arch.operations import SP, Instruction, Kind, Operation

_PREFIXES = ("rep", "repne", "lock", "notrack", "bnd", "addr32", "data16", "cs", "ds")
_WRITES_NO_REGISTER = ("cmp", "test", "ucomis", "comis")
_BASED = re.compile(r"(-?\w*)\((%\w+)\)")
_BELOW = re.compile(r"(-0x\w+)\(%r([sb]p)\b")
# By the name of any part of a register, that of the whole.
_REGISTERS = {
    **{
        f"%{part}": f"{letter}x"
        for letter in "abcd"
        for part in (f"r{letter}x", f"e{letter}x", f"{letter}x", f"{letter}l", f"{letter}h")
    },
    **{
        f"%{part}": name
        for name in ("si", "di", "bp", SP)
        for part in (f"r{name}", f"e{name}", name, f"{name}l")
    },
    **{f"%r{n}{part}": f"r{n}" for n in range(8, 16) for part in ("", "d", "w", "b")},
}


def _decode(name: str, operands: str) -> Instruction:
    operands, _, comment = operands.partition("#")
    while name in _PREFIXES:
        name, _, operands = operands.strip().partition("\t")
    found = _operations(name, operands.strip().split(", "), comment.strip())
    if match := _BELOW.search(operands):
        return (Operation(Kind.TOUCH, source=match[2], number=int(match[1], 0)), *found)
    return found


def _operations(name: str, words: list[str], comment: str) -> Instruction:
    if name.startswith(("j", "call", "loop")):
        return _jump(name, words[0])
    if name.startswith(("ret", "iret", "sysret")):
        return ops.RETURN
    if name in ("ud2", "ud1l", "int3"):
        return ops.STOP
    if name.startswith("nop"):
        return ops.PADDING
    if name in ("enter", "pushw", "popw"):
        return ops.UNDECODED
    if name == "leave":
        return (Operation(Kind.ADD, SP, "bp", 8), *ops.forget(["bp"]))
    if name in ("pushq", "pushfq"):
        return ops.move_stack(-8)
    target = _REGISTERS.get(words[-1], "")
    if name in ("popq", "popfq"):
        return ops.move_stack(8) + ops.forget([target] if target else [])
    if name.startswith(_WRITES_NO_REGISTER):
        return ()
    number = ops.immediate(words[0]) if words[0].startswith("$") else None
    if name in ("movq", "movl", "movabsq") and number is not None:
        return (Operation(Kind.ADDRESS, target, number=number),)
    if not target:
        return ()
    if name == "leaq" and "(%rip)" in words[0] and comment:
        return (Operation(Kind.ADDRESS, target, number=int(comment, 0)),)
    if name.startswith("xchg"):
        return ops.forget(_REGISTERS[word] for word in words if word in _REGISTERS)
    return _arithmetic(name, target, words[0], number) or ops.forget([target])


def _jump(name: str, operand: str) -> Instruction:
    kind = {"cal": Kind.CALL, "jmp": Kind.JUMP}.get(name[:3], Kind.BRANCH)
    if not operand.startswith("*"):
        return (Operation(kind, number=int(operand, 0)),)
    if register := _REGISTERS.get(operand[1:]):
        return (Operation(kind, source=register),)
    load = _element("ip", operand[1:]) if operand.endswith(",8)") else Operation(Kind.FORGET, "ip")
    return (load, Operation(kind, source="ip"))


def _element(target: str, operand: str) -> Operation:
    table = ops.immediate(operand.partition("(,")[0])
    return Operation(Kind.LOAD, target, number=table or 0)


def _arithmetic(name: str, target: str, operand: str, number: int | None) -> Instruction:
    source = _REGISTERS.get(operand)
    if name in ("addq", "subq"):
        sign = 1 if name == "addq" else -1
        if number is not None:
            return (Operation(Kind.ADD, target, target, sign * number),)
        return (Operation(Kind.SUM, target, target, sign, source),) if source else ()
    if name == "andq" and number is not None:
        return ops.align(target, target, number, 64)
    if name == "movq" and source:
        return (Operation(Kind.ADD, target, source),)
    if name == "movq" and operand.endswith(",8)"):
        return (_element(target, operand),)
    if name == "leaq" and (match := _BASED.fullmatch(operand)) and match[2] in _REGISTERS:
        return (Operation(Kind.ADD, target, _REGISTERS[match[2]], int(match[1] or "0", 0)),)
    return ()


MACHINE = Machine(
    "x86-64",
    number=62,
    copy_relocation=5,
    landing_pads=LandingPads(frozenset({0xFA1E0FF3})),  # endbr64
    decode=_decode,
    preserved=frozenset(("bx", "bp", "r12", "r13", "r14", "r15")),
    return_bytes=8,
    pointer_thunks=("__llvm_retpoline_", "__llvm_lvi_thunk_", "__x86_indirect_thunk"),
)
