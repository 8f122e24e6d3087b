"""How many instructions each function's final code executes under the build's profile.

The assembly printer reports the instructions of every block, with the block's count. So this sees
what the allocator's own statistics do not: rematerialised values, saved registers and branches.
"""

import collections
import re
import statistics
from collections.abc import Mapping

from compiler_rl.llvm import remarks

PASS = "asm-printer"

_BLOCK = re.compile(
    rb"\nName: +InstructionMix\n(?:(?!Function:).*\n)*Function: +(.*)\nHotness: +(\d+)\n"
    rb"((?:(?!\.\.\.\n).*\n)*)"
)
_INSTRUCTIONS = re.compile(rb"INST_(.*): +'(\d+)'")
_TOLERANCE = 0.001

Mix = collections.Counter[bytes]  # How often each mnemonic is executed.


def flags(*, only_what_ran: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """For a compile and for a link, the flags that put counts into all optimisation records."""
    least = f"hotness-threshold={int(only_what_ran)}"
    return (
        ("-fdiagnostics-show-hotness", f"-fdiagnostics-{least}"),
        ("--opt-remarks-with-hotness", f"--opt-remarks-{least}"),
    )


def mixes(records: bytes) -> dict[str, Mix]:
    """By function, from the optimisation records of `PASS`."""
    found = collections.defaultdict[str, Mix](Mix)
    for name, runs, block in _BLOCK.findall(records):
        for mnemonic, count in _INSTRUCTIONS.findall(block) if int(runs) else ():
            found[remarks.unquote(name)][mnemonic] += int(runs) * int(count)
    return dict(found)


def instructions(by_function: Mapping[str, Mix]) -> dict[str, float]:
    return {name: mix.total() for name, mix in by_function.items()}


def drifted(default: Mapping[str, Mix], other: Mapping[str, Mix]) -> set[str]:
    """The functions whose counts cannot be compared between two allocations of the same code.

    LLVM works the counts out anew from the final branches. In an irreducible loop, such as an
    interpreter's threaded dispatch, one merged block can move them by a third. An allocation
    leaves most kinds of instruction alone, so that shows as a change in the median kind.
    """

    def change(name: str) -> float:
        return statistics.median(other[name][kind] / n for kind, n in default[name].items()) - 1

    return {name for name in default.keys() & other.keys() if abs(change(name)) > _TOLERANCE}
