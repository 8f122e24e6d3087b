"""What a result has to meet, besides being smaller."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from compiler_rl.advisors.hosts import Hosts
from compiler_rl.llvm.demangle import demangle
from compiler_rl.policy.table import Table
from compiler_rl.problems.inlining import frames
from compiler_rl.search.build import Build


class Demands(NamedTuple):
    max_frame_growth: int | None = None
    max_stack_growth: int | None = None
    check_command: str | None = None

    def too_deep(self, default: Build, build: Build) -> set[str]:
        """The functions on the chains of calls that have outgrown the bound."""
        if self.max_stack_growth is None:
            return set()
        return {
            name
            for before, after in zip(default.targets, build.targets, strict=True)
            for name in after.stacks.too_deep(before.stacks, self.max_stack_growth)
        }

    def flaw(self, default: Build, build: Build) -> str | None:
        if self.max_frame_growth is not None:
            for name, grown in frames.growth(default.frames, build.frames).items():
                if grown > self.max_frame_growth:
                    return f"the stack frame of {name} grows to {build.frames[name]} bytes"
        if guilty := self.too_deep(default, build):
            return f"the stack gets deeper through {demangle(guilty)[min(guilty)]}"
        return None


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
