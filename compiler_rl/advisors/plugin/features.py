"""The sets of features that an inlining policy can read. Features.h has the same ones."""

from collections.abc import Iterable

# Each has the one before it. Only the plugin supplies the others.
LLVM, IR, TRIAL, CODE = SETS = ("llvm", "ir", "trial", "code")


def smallest_set_with(names: Iterable[str]) -> str:
    own = [name for name in names if name.startswith("ir_")]
    for each in (CODE, TRIAL):
        if any(name.startswith(f"ir_{each}_") for name in own):
            return each
    return IR if own else LLVM


def largest(*sets: str) -> str:
    return max(sets, key=SETS.index)
