"""`compiler_rl.diff`."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from compiler_rl.binary.stack import hints
from compiler_rl.binary.stack.hints import Hints
from compiler_rl.errors import Error, InputError
from compiler_rl.library import arguments
from compiler_rl.library.arguments import PathLike
from compiler_rl.llvm.demangle import demangle
from compiler_rl.reports.diff import GROUPINGS, SYMBOL, Difference, Request, Side, compare
from compiler_rl.reports.diff_formats import FORMATS
from compiler_rl.scoring import budget
from compiler_rl.scoring.budget import Budget, Sizes

_MORE = ("the debug file", "the map")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffResult(Difference):
    excesses: Sequence[str]  # A sentence for each limit of the budget that the new image is past.

    def describe(self, format: str = "table") -> str:
        """What the command prints with that --format."""
        if format not in FORMATS:
            raise InputError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
        return FORMATS[format](self, self.excesses)

    def as_json(self) -> dict[str, Any]:
        return dict(json.loads(self.describe("json")))

    def check(self) -> None:
        """Raises `Error` if the new image is over the budget."""
        if self.excesses:
            raise Error(" ".join(self.excesses))


def diff(
    old: PathLike,
    new: PathLike,
    *,
    max_flash: int | str | None = None,
    max_ram: int | str | None = None,
    max_growth: int | str | None = None,
    max_region: Sizes = (),
    max_stack: Sizes = (),
    linker_script: PathLike | None = None,
    stack_hints: PathLike | None = None,
    group_by: str = SYMBOL,
    old_symbols: PathLike | None = None,
    new_symbols: PathLike | None = None,
    old_map: PathLike | None = None,
    new_map: PathLike | None = None,
    clang_path: PathLike | None = None,
) -> DiffResult:
    """Compares two ELF images or archives by symbol, with their flash, RAM and stack depth.

    The limits are bytes, or as in "64K" and, for growth, "0.5%". Those of regions and stacks are
    given by name.
    """
    limits = (max_flash, max_ram, max_growth)
    whole = Budget.parse(*(None if each is None else str(each) for each in limits))
    for_regions = budget.named_sizes("max_region", max_region)
    for_stacks = budget.named_sizes("max_stack", max_stack)
    if group_by not in GROUPINGS:
        raise InputError(f"group_by is {group_by!r}. Choose from {', '.join(GROUPINGS)}.")
    if for_regions and not linker_script:
        raise InputError("--max_region needs the regions of --linker_script. Give that too.")
    request = Request(
        clang_path=os.fspath(arguments.path("clang_path", clang_path)) if clang_path else None,
        group_by=group_by,
        linker_script=_optional("linker_script", linker_script),
        hints=hints.read(arguments.path("stack_hints", stack_hints)) if stack_hints else Hints(),
        entries=list(for_stacks),
    )
    found = compare(
        Side(arguments.path("old", old), *map(_optional, _MORE, (old_symbols, old_map))),
        Side(arguments.path("new", new), *map(_optional, _MORE, (new_symbols, new_map))),
        request,
    )
    budget.check_regions(for_regions, found.regions)
    excesses = whole.excesses(found.old, found.new) + [
        budget.excess(f"The region {name} takes", used, "max_region", limit)
        for name, limit in for_regions.items()
        if (used := found.regions[name][1].used) > limit
    ]
    return DiffResult(**vars(found), excesses=[*excesses, *_too_deep(found, for_stacks)])


def _optional(name: str, value: PathLike | None) -> Path | None:
    return arguments.path(name, value) if value else None


def _too_deep(found: Difference, limits: Mapping[str, int]) -> Iterator[str]:
    for name, limit in limits.items():
        if not found.stacks:
            raise InputError("--max_stack needs two linked images with their symbols.")
        entries = found.stacks.wanted[name]
        if (deepest := max((each.bytes for each in entries), default=0)) > limit:
            yield budget.excess(f"The stack of {name} takes", deepest, "max_stack", limit)
        elif reason := next((reason for each in entries for reason in each.unbounded), None):
            readable = reason._replace(function=demangle([reason.function])[reason.function])
            yield f"The stack of {name} has no bound, because of: {readable}. See --stack_hints."
