"""How the search builds its experiments, and reads a build as a `Program`."""

import sys
from collections.abc import Sequence

from compiler_rl.binary.size.linker import Cost
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.symbols import source_name
from compiler_rl.search.build import Build
from compiler_rl.search.demands import Demands
from compiler_rl.search.program import Outcome, Program

# What a function counts as if its stack frame has grown too much: more than any move can save.
FORBIDDEN = 1 << 40

# The outliner changes functions that no experiment touched.
_NO_OUTLINER = Option("no outliner", options.LATE, ("-enable-machine-outliner=never",))


def options_for(chosen: Sequence[Option], demands: Demands) -> list[Option]:
    """Those of the experiments, if the real build has `chosen`."""
    if demands.max_frame_growth is not None:  # Outlining a call makes a frame grow.
        return list(chosen)
    return [*(each for each in chosen if each.keys.isdisjoint(_NO_OUTLINER.keys)), _NO_OUTLINER]


class Experiments:
    def __init__(
        self, plain: Build, chosen: Sequence[Option], demands: Demands, default: Build
    ) -> None:
        """`plain` is the heuristic's build with `options_for(chosen)`, and `default` with none."""
        self.plain, self.options, self._demands = plain, options_for(chosen, demands), demands
        self._limits = {}
        if (growth := demands.max_frame_growth) is not None:
            self._limits = {name: size + growth for name, size in default.frames.items()}

    def too_deep(self, build: Build) -> set[str]:
        return self._demands.too_deep(self.plain, build)

    def program(self, build: Build) -> Program:
        functions: dict[str, dict[str, Cost]] = {name: {} for name in build.sites}
        frames = build.frames if self._limits else {}
        for module, symbol, cost in build.costs():
            name, own = sys.intern(source_name(symbol)), functions[module]
            size = cost.size + (own[name].size if name in own else 0)
            is_forbidden = frames.get(name, 0) > self._limits.get(name, FORBIDDEN)
            own[name] = cost._replace(
                size=FORBIDDEN if is_forbidden else size,
                twins=tuple(map(source_name, cost.twins)),
                references=tuple(map(source_name, cost.references)),
            )
        passed_on = {name: each.passed_on for name, each in build.compiles.items()}
        return Program(
            {
                name: Outcome(sites, functions[name], passed_on.get(name, frozenset()))
                for name, sites in build.sites.items()
            }
        )
