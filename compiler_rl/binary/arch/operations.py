"""What an instruction does to the stack pointer, to the flow of control and to known values."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

SP = "sp"  # The stack pointer's name on every machine.


class Kind(enum.IntEnum):  # Hashing a plain enum is slow.
    FORGET = enum.auto()  # target = something unknown
    SET = enum.auto()  # target = number
    ADDRESS = enum.auto()  # target = number, which may be a function's address
    RELATIVE = enum.auto()  # target = the instruction's address + number
    LITERAL = enum.auto()  # target = the word at the address `number`
    HIGH = enum.auto()  # target = its low 16 bits + (number << 16)
    ADD = enum.auto()  # target = source + number
    SUM = enum.auto()  # target = source + number * other, where `other` is a register
    ALIGN = enum.auto()  # target = source, rounded down to a multiple of number
    SHIFT = enum.auto()  # target = source << number; to the right if number is negative
    LOAD = enum.auto()  # target = the word at source + number; without a source, at an index
    LINK = enum.auto()  # target = the return address, from the stack
    TOUCH = enum.auto()  # Uses the memory at source + number, which may be in the red zone.
    # These go to the address `number`, to which the register `source` is added if there is one.
    CALL = enum.auto()
    MILLICODE = enum.auto()  # A call that may return with the stack pointer moved.
    JUMP = enum.auto()
    BRANCH = enum.auto()  # A jump that may not be taken.
    SWITCH = enum.auto()  # A jump within the function. With a source, that is only likely.
    RETURN = enum.auto()
    STOP = enum.auto()  # A trap, or data among the code.
    PADDING = enum.auto()
    UNDECODED = enum.auto()


class Operation(NamedTuple):
    kind: Kind
    target: str = ""
    source: str = ""
    number: int = 0
    other: str = ""
    condition: str = ""  # Arm's, if the instruction only sometimes runs.


Instruction = tuple[Operation, ...]

RETURN: Instruction = (Operation(Kind.RETURN),)
STOP: Instruction = (Operation(Kind.STOP),)
PADDING: Instruction = (Operation(Kind.PADDING),)
UNDECODED: Instruction = (Operation(Kind.UNDECODED),)


def move_stack(by: int) -> Instruction:
    return (Operation(Kind.ADD, SP, SP, by),)


def forget(registers: Iterable[str]) -> Instruction:
    return tuple(Operation(Kind.FORGET, register) for register in registers)


def align(target: str, source: str, mask: int, bits: int) -> Instruction:
    """`target = source & mask`, which is understood only if it clears low bits."""
    multiple = -mask % (1 << bits)
    if multiple & (multiple - 1) or not 0 < multiple <= 1 << 20:
        return forget([target])
    return (Operation(Kind.ALIGN, target, source, multiple),)


def immediate(operand: str) -> int | None:
    """The value of `#0x10`, `$-8` or `12`, and None for any other kind of operand."""
    digits = operand.lstrip("#$")
    if not digits or digits[0] not in "-0123456789":
        return None
    try:
        return int(digits, 0)
    except ValueError:
        return None
