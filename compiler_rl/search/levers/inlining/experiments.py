"""How the search builds its experiments, and reads a build as a `Program`."""

import dataclasses
from collections.abc import Mapping, Set

from compiler_rl.advisors.hosts import Hosts
from compiler_rl.binary.size.linker import Cost
from compiler_rl.credit.program import Outcome, Program, by_source_name
from compiler_rl.llvm.options import NO_OUTLINER
from compiler_rl.policy.table import Table
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.demands import Checks
from compiler_rl.search.lever import Context
from compiler_rl.search.levers.options import candidates
from compiler_rl.search.settings import Demands

# What a function counts as if its stack frame has grown too much: more than any move can save.
FORBIDDEN = 1 << 40


def choices_for(base: Choices, demands: Demands) -> Choices:
    """Those of the experiments, if the real build has `base`."""
    base = base._replace(options=candidates.quickened(base.options))
    if demands.max_frame_growth is not None:  # Outlining a call makes a frame grow.
        return base
    kept = (each for each in base.options if each.keys.isdisjoint(NO_OUTLINER.keys))
    return base._replace(options=(*kept, NO_OUTLINER))


@dataclasses.dataclass(frozen=True)
class Experiments:
    _checks: Checks | None  # If the stack has a tight bound.
    _limits: Mapping[str, int]  # By function, the largest frame that it may have.

    @classmethod
    def of(cls, context: Context, default: Build) -> "Experiments":
        """`default` is the heuristic's build with the experiments' choices."""
        growth = context.settings.demands.max_frame_growth
        frames = (
            {} if growth is None else {n: size + growth for n, size in context.plain.frames.items()}
        )
        return cls(context.checks.against(default) if context.checks.is_tight else None, frames)

    def too_deep(self, build: Build) -> set[str]:
        return self._checks.too_deep(build) if self._checks else set()

    def program(self, build: Build) -> Program:
        costs: dict[str, list[tuple[str, Cost]]] = {name: [] for name in build.sites}
        for module, symbol, cost in build.costs():
            costs[module].append((symbol, cost))
        functions = {module: by_source_name(each) for module, each in costs.items()}
        frames = build.frames if self._limits else {}
        too_large = {n for n, size in frames.items() if size > self._limits.get(n, FORBIDDEN)}
        for own in functions.values():
            own |= {name: own[name]._replace(size=FORBIDDEN) for name in too_large & own.keys()}
        passed_on = {name: each.passed_on for name, each in build.compiles.items()}
        return Program(
            {
                name: Outcome(sites, functions[name], passed_on.get(name, frozenset()))
                for name, sites in build.sites.items()
            }
        )


def reverted(
    tables: Mapping[str, Table], default: Mapping[str, Table], functions: Set[str]
) -> dict[str, Table]:
    """`tables`, with the `default` decisions in all the code that ends up in `functions`."""
    both = (*tables.values(), *default.values())
    hosts = Hosts(pair for table in both for pair, answers in table.items() if any(answers))

    def part(table: Table, *, inside: bool) -> Table:
        return {
            pair: answers
            for pair, answers in table.items()
            if functions.isdisjoint(hosts.of(pair[0])) != inside
        }

    return {
        name: part(table, inside=False) | part(default.get(name, {}), inside=True)
        for name, table in tables.items()
    }
