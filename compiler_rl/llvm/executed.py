"""How many instructions each function's final code executes under the build's profile.

The assembly printer reports the instructions of every block, with the block's count. So this sees
what the allocator's own statistics do not: rematerialised values, saved registers and branches.
"""

import collections
import re

from compiler_rl.llvm import remarks

PASS = "asm-printer"
# Blocks that never ran are left out.
COMPILE_FLAGS = ("-fdiagnostics-show-hotness", "-fdiagnostics-hotness-threshold=1")
LINK_FLAGS = ("--opt-remarks-with-hotness", "--opt-remarks-hotness-threshold=1")

_BLOCK = re.compile(
    rb"\nName: +InstructionMix\n(?:(?!Function:).*\n)*Function: +(.*)\nHotness: +(\d+)\n"
    rb"((?:(?!\.\.\.\n).*\n)*)"
)
_INSTRUCTIONS = re.compile(rb"INST_.*: +'(\d+)'")


def instructions(records: bytes) -> dict[str, float]:
    """By function, from the optimisation records of `PASS`."""
    totals = collections.defaultdict[str, float](float)
    for name, runs, mix in _BLOCK.findall(records):
        totals[remarks.unquote(name)] += int(runs) * sum(map(int, _INSTRUCTIONS.findall(mix)))
    return dict(totals)
