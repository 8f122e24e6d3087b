"""The decisions that a policy can make. Each module that defines `PROBLEM` is one."""

import importlib
import importlib.util
import pkgutil
from typing import TYPE_CHECKING

from compiler_rl.errors import InputError

if TYPE_CHECKING:
    from compiler_rl.problems.problem import Problem

_NESTED = ("regalloc.eviction", "regalloc.priority")  # Two problems that share one folder.


def classes() -> dict[str, type["Problem"]]:
    """Every problem in this package, by the name that `--problem` takes."""
    names = [*(info.name for info in pkgutil.iter_modules(__path__)), *_NESTED]
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {each.PROBLEM.name: each.PROBLEM for each in modules if hasattr(each, "PROBLEM")}


def find(name: str) -> type["Problem"]:
    """One of `classes()`, or else that of the module `name`, which workers can import too."""
    known = classes()
    if found := known.get(name) or _outside(name):
        return found
    raise InputError(
        f"There is no problem called {name!r}. Choose from {', '.join(known)}, or put a module "
        "of that name that defines PROBLEM on PYTHONPATH."
    )


def _outside(name: str) -> type["Problem"] | None:
    from compiler_rl.problems.problem import Problem

    if not (isinstance(name, str) and name.isidentifier() and not name.startswith("_")):
        return None
    spec = importlib.util.find_spec(name)
    if not (spec and spec.loader and hasattr(spec.loader, "get_code")):
        return None
    try:
        # The name may come from a policy's file, which must not get just any module run.
        code = spec.loader.get_code(name)
        if not (code and "PROBLEM" in code.co_names):
            return None
        found = importlib.import_module(name).PROBLEM
    except Exception as error:  # The user's module may raise anything.
        raise InputError(f"The problem in {spec.origin} cannot be imported: {error!r}") from error
    is_problem = isinstance(found, type) and issubclass(found, Problem)
    if not (is_problem and getattr(found, "name", None) == name):
        raise InputError(
            f"PROBLEM in {spec.origin} is {found!r}. Make it a subclass of Problem with "
            f"name = {name!r}."
        )
    return found
