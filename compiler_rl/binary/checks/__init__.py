"""Checks that a tuned image keeps what the plain one's link gave a meaning to.

They know nothing of what was changed, so they also catch faults that nobody foresaw. Each is a
module with a `NAME` and a function `faults(plain, tuned)`.
"""

import functools
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.checks import addresses, exports, landing_pads, regions, vectors
from compiler_rl.binary.checks.image import Image
from compiler_rl.binary.checks.regions import placed
from compiler_rl.llvm.toolchain import Toolchain

__all__ = ["NAMES", "Finding", "compare", "placed"]

_CHECKS = (regions, exports, vectors, landing_pads, addresses)
NAMES: tuple[str, ...] = tuple(check.NAME for check in _CHECKS)


class Finding(NamedTuple):
    check: str  # One of `NAMES`.
    message: str  # A clause, without a full stop.
    functions: frozenset[str]  # The source names of those to blame. There may be none.


def compare(toolchain: Toolchain, plain: bytes, tuned: bytes) -> list[Finding]:
    """Raises `InputError` if either image is stripped or is not linked."""
    before, after = _plain_image(toolchain, plain), Image(toolchain, tuned)
    with elf.naming_damage():
        return [
            Finding(check.NAME, message, frozenset(functions))
            for check in _CHECKS
            for message, functions in check.faults(before, after)
        ]


@functools.lru_cache(maxsize=1)  # One plain image is compared with many tuned ones.
def _plain_image(toolchain: Toolchain, image: bytes) -> Image:
    return Image(toolchain, image)
