"""The sets of features that an inlining policy can read. Features.h has the same ones."""

from collections.abc import Iterable

# Each has the one before it. Only the plugin supplies the last two.
LLVM, IR, TRIAL = SETS = ("llvm", "ir", "trial")


def smallest_set_with(names: Iterable[str]) -> str:
    own = [name for name in names if name.startswith("ir_")]
    if any(name.startswith("ir_trial_") for name in own):
        return TRIAL
    return IR if own else LLVM


def largest(*sets: str) -> str:
    return max(sets, key=SETS.index)
