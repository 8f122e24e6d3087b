"""Reading what the greedy register allocator says it left in each function.

It sums the frequency, relative to the function's entry, of the blocks that hold each kind of
instruction. Frequencies come from the module's profile if it has one, and are estimates otherwise.
"""

import re

from compiler_rl.llvm import remarks

# The allocator is silent about a function that cost nothing; frame lowering names every function.
PASSES = ("^regalloc$", remarks.FRAMES)
_REMARK = re.compile(
    rb"\nName: +(?:SpillReloadCopies|StackSize)\n(?:(?!Function:).*\n)*Function: +(.*)\n"
    rb"((?:(?!\.\.\.\n).*\n)*)"
)
_TOTAL = re.compile(rb"- Total(\w+)Cost: +'?([^'\n]+)")


def frequencies(records: bytes) -> dict[str, dict[str, float]]:
    """For every function, the totals of Spills, FoldedSpills, Reloads, FoldedReloads and Copies.

    A kind that does not occur is left out.
    """
    functions: dict[str, dict[str, float]] = {}
    for name, arguments in _REMARK.findall(records):
        totals = functions.setdefault(remarks.unquote(name), {})
        # A target that allocates in rounds reports after each; the last report has all the spills.
        totals.update((kind.decode(), float(value)) for kind, value in _TOTAL.findall(arguments))
    return functions
