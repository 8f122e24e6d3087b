"""What a rollout of the inlining problem found."""

import collections
import dataclasses
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.advisors.records import Decision
from compiler_rl.binary.size import parts
from compiler_rl.binary.size.image import Image
from compiler_rl.binary.size.linker import Cost
from compiler_rl.binary.size.placement import Placement
from compiler_rl.problems.inlining.compilation import Output


class Move(NamedTuple):
    """Of a base build's decisions, by their numbers."""

    leaders: tuple[int, ...]  # Those whose worth it measures. They look alike, and share it.
    flipped: frozenset[int]
    reopened: frozenset[int]  # The policy answers these again.

    @property
    def steps(self) -> list[int]:
        return sorted(self.flipped | self.reopened)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measurement:
    flash_bytes: int = 0  # Of the object or image. It is 0 for bitcode, which has no size yet.
    # If the play records: by compile, and last for a link, the decisions that were made there.
    stages: Mapping[str, tuple[Decision, ...]] = dataclasses.field(default_factory=dict)
    objects: tuple[bytes, ...] = ()  # For the reward: the module's machine code, or that of LTO.
    frames: Mapping[str, int] = dataclasses.field(default_factory=dict)  # With `keep_object`.
    image: Image | None = None  # If the module is a link.
    # Of a link's sources, for the variations that leave them as they are.
    compiles: Mapping[str, Output] = dataclasses.field(default_factory=dict)
    moves: Sequence[Move] | None = None  # Of a variation that was played for them.

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(step for steps in self.stages.values() for step in steps)

    @property
    def names(self) -> set[str]:
        """Of all callers and callees."""
        return {name for each in self.decisions for name in each[:2]}

    def costs(self, placement: Placement, known: Container[str] = ()) -> dict[str, Cost]:
        """What each function and variable adds to the program. A link needs no `placement`.

        Of several names for one function, one that is `known` counts.
        """
        read = {str(number): parts.read(code, known) for number, code in enumerate(self.objects)}
        if not self.image:
            return placement.costs(collections.ChainMap(*read.values()))
        by_object = self.image.costs(read).values()
        return {
            name: cost._replace(mergeable=False)
            for each in by_object
            for name, cost in each.items()
        }
