"""All that tuned images are held to, given the plain ones: the checks, the stack, and agreement."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compiler_rl.binary import agreement, checks, elf
from compiler_rl.binary.checks import Finding
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.stack import depth
from compiler_rl.errors import InputError
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.toolchain import Toolchain

NO_BOUND = -1
STACK, AGREEMENT = "stack depth", "agreement between the passes of a link"


class Bound(NamedTuple):
    growth: int  # The bytes by which an entry's stack may get deeper.
    per_turn: int = 0  # And each turn of a recursion.


# Under an operating system a stack has megabytes. Only a buffer in a recursion can use them up.
_HOSTED = Bound(4096, 128)


class Inspection:
    def __init__(
        self, toolchain: Toolchain, plain: Sequence[bytes], max_stack_growth: int | None
    ) -> None:
        """Without `max_stack_growth`, the stack of a bare-metal image may not grow at all."""
        self._toolchain, self._plain = toolchain, plain
        self._stacks = functools.lru_cache(4 * len(plain))(self._analyse)
        self._bounds = [self._bound(each, max_stack_growth) for each in plain]
        self._passes = [
            (a, b)
            for a, b in itertools.combinations(range(len(plain)), 2)
            if agreement.are_passes(Elf(plain[a]), Elf(plain[b]))
        ]

    @property
    def names(self) -> list[str]:
        """What is checked."""
        return [*checks.NAMES, *[STACK] * any(self._bounds), *[AGREEMENT] * bool(self._passes)]

    @property
    def is_tight(self) -> bool:
        """Whether ordinary changes run into the bound on the stack, and not only rare ones."""
        return any(each and each != _HOSTED for each in self._bounds)

    def findings(self, tuned: Sequence[bytes]) -> list[Finding]:
        found = [
            finding
            for before, after in zip(self._plain, tuned, strict=True)
            for finding in checks.compare(self._toolchain, before, after)
        ]
        if guilty := self.too_deep(tuned):
            message = f"the stack gets deeper through {demangle([min(guilty)])[min(guilty)]}"
            found.append(Finding(STACK, message, frozenset(guilty)))
        return [*found, *self._disagreements(tuned)]

    def too_deep(self, tuned: Sequence[bytes]) -> set[str]:
        """The functions to blame for a stack that has outgrown its bound."""
        return {
            name
            for before, after, bound in zip(self._plain, tuned, self._bounds, strict=True)
            if bound
            for name in self._stacks(after).too_deep(self._stacks(before), *bound)
        }

    def summaries(self, tuned: Sequence[bytes]) -> list[dict[str, list[int]]]:
        """For each image whose bound is tight, the depths that a later link is held to."""
        return [
            self._stacks(image).summary() if bound and bound != _HOSTED else {}
            for image, bound in zip(tuned, self._bounds, strict=True)
        ]

    def _analyse(self, image: bytes) -> depth.Stacks:
        return depth.analyse(self._toolchain, image)

    def _bound(self, plain: bytes, growth: int | None) -> Bound | None:
        if growth == NO_BOUND:
            return None
        if growth is None and not elf.is_bare_metal(Elf(plain)):
            with contextlib.suppress(InputError):  # Its processor cannot be followed.
                self._stacks(plain)
                return _HOSTED
            return None
        try:
            self._stacks(plain)
        except InputError as error:
            raise InputError(f"{error} --max_stack_growth=-1 does without a bound.") from None
        return Bound(growth or 0)

    def _disagreements(self, tuned: Sequence[bytes]) -> Iterator[Finding]:
        for a, b in self._passes:
            before, after = ((Elf(each[a]), Elf(each[b])) for each in (self._plain, tuned))
            if guilty := agreement.lost(before, after):
                message = "two links that had their functions at the same addresses no longer do"
                yield Finding(AGREEMENT, message, frozenset(guilty))
