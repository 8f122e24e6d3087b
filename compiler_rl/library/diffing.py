"""`compiler_rl.diff`."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any

from compiler_rl.errors import Error, InputError
from compiler_rl.library import arguments
from compiler_rl.library.arguments import PathLike
from compiler_rl.reports.diff import Difference, compare
from compiler_rl.reports.diff_formats import FORMATS
from compiler_rl.scoring.budget import Budget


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
    clang_path: PathLike | None = None,
) -> DiffResult:
    """Compares two ELF images by symbol, with their flash, RAM and stack depth.

    The limits are bytes, or as in "64K" and, for growth, "0.5%".
    """
    limits = (max_flash, max_ram, max_growth)
    budget = Budget.parse(*(None if each is None else str(each) for each in limits))
    clang = os.fspath(arguments.path("clang_path", clang_path)) if clang_path else None
    found = compare(arguments.path("old", old), arguments.path("new", new), clang)
    return DiffResult(**vars(found), excesses=budget.excesses(found.old, found.new))
