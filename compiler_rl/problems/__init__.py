"""The decisions that a policy can make. Each module here that defines `PROBLEM` is one."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from compiler_rl.errors import InputError

if TYPE_CHECKING:
    from compiler_rl.problems.problem import Problem

_NESTED = ("regalloc.eviction", "regalloc.priority")  # Two problems that share one folder.


def classes() -> dict[str, type["Problem"]]:
    """Every problem, by the name that `--problem` takes."""
    names = [*(info.name for info in pkgutil.iter_modules(__path__)), *_NESTED]
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {each.PROBLEM.name: each.PROBLEM for each in modules if hasattr(each, "PROBLEM")}


def find(name: str) -> type["Problem"]:
    known = classes()
    if name not in known:
        raise InputError(f"There is no problem called {name!r}. Choose from {', '.join(known)}.")
    return known[name]
