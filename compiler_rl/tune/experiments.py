"""How the search builds its experiments, and reads a build as a `Program`."""

import sys
from collections.abc import Mapping, Sequence

from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.symbols import source_name
from compiler_rl.problems.size import image
from compiler_rl.problems.size.linker import Cost
from compiler_rl.tune.build import Build
from compiler_rl.tune.program import Outcome, Program

# What a function counts as if its stack frame has grown too much: more than any move can save.
FORBIDDEN = 1 << 40

_MERGING = "enable-merge-functions"
# The outliner changes functions that no experiment touched.
_NO_OUTLINER = Option("no outliner", options.LATE, ("-enable-machine-outliner=never",))


class Experiments:
    def __init__(self, chosen: Sequence[Option], frame_limits: Mapping[str, int] | None) -> None:
        """`chosen` are the options of the real build. `frame_limits` are by function."""
        self._limits = frame_limits or {}
        # A merged function leaves no trace, so merging is left to the model of the link.
        self._merges = any(_MERGING in option.keys for option in chosen)
        self._merging: image.Merging | None = None
        self.options = [option for option in chosen if _MERGING not in option.keys]
        if frame_limits is None:  # Outlining a call makes a frame grow.
            others = (each for each in self.options if each.keys.isdisjoint(_NO_OUTLINER.keys))
            self.options = [*others, _NO_OUTLINER]

    def program(self, build: Build) -> Program:
        """The first `build` must be the heuristic's."""
        objects = {
            f"{number}/{name}": parts
            for name, each in build.modules.items()
            for number, parts in enumerate(each.parts)
        }
        # LLVM merges by IR. Inlining can give two functions the same machine code but not the same
        # IR, so a function only counts as merged while its code is the heuristic's.
        if self._merges and self._merging is None:
            self._merging = image.mergeable(objects)
        costs = build.image.costs(objects, merging=self._merging)
        outcomes = {}
        for name, each in build.modules.items():
            functions: dict[str, Cost] = {}
            for number in range(len(each.parts)):
                for symbol, cost in costs[f"{number}/{name}"].items():
                    self._add(functions, symbol, cost, each.frames.get(symbol, 0))
            outcomes[name] = Outcome(each.sites, functions, each.passed_on)
        return Program(outcomes)

    def _add(self, functions: dict[str, Cost], symbol: str, cost: Cost, frame: int) -> None:
        name = sys.intern(source_name(symbol))
        size = cost.size + (functions[name].size if name in functions else 0)
        functions[name] = cost._replace(
            size=FORBIDDEN if frame > self._limits.get(name, frame) else size,
            twins=tuple(map(source_name, cost.twins)),
            references=tuple(map(source_name, cost.references)),
        )
