"""Stack frames: inlining merges a callee's into its caller's."""

from collections.abc import Iterable, Mapping

from compiler_rl.llvm.symbols import source_name
from compiler_rl.problems.inlining.rollout import Measured


def of_program(modules: Iterable[Measured], linked: Measured) -> dict[str, int]:
    """The frames of the functions that are in `linked`. Of static namesakes, the largest counts."""
    frames: dict[str, int] = {}
    for measured in (*modules, linked):
        for symbol, size in measured.frames.items():
            if symbol in linked.symbols:
                frames[source_name(symbol)] = max(size, frames.get(source_name(symbol), 0))
    return frames


def growth(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    """The bytes by which each frame grew. A function that is new has nothing to compare with."""
    return {
        name: size - before[name] for name, size in after.items() if size > before.get(name, size)
    }
