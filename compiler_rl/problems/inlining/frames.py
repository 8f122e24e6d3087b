"""Stack frames: inlining merges a callee's into its caller's."""

from collections.abc import Iterable, Mapping

from compiler_rl.binary.size.image import Image
from compiler_rl.llvm.symbols import source_name


def of_program(modules: Iterable[Mapping[str, int]], image: Image) -> dict[str, int]:
    """Of the frames of `modules`, those in `image`. Of static namesakes, the largest counts."""
    frames: dict[str, int] = {}
    for module in modules:
        for symbol, size in module.items():
            if symbol in image.addresses:
                frames[source_name(symbol)] = max(size, frames.get(source_name(symbol), 0))
    return frames


def growth(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    """The bytes by which each frame grew. A function that is new has nothing to compare with."""
    return {
        name: size - before[name] for name, size in after.items() if size > before.get(name, size)
    }
