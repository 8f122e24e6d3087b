"""What the levers have chosen for a build."""

from collections.abc import Mapping
from typing import NamedTuple

from compiler_rl.llvm.options import Option
from compiler_rl.policy.decisions import NO_MERGES, NO_RECIPES, Exemption, Merges, Recipes
from compiler_rl.policy.table import Table


class Choices(NamedTuple):
    """The defaults make the plain build."""

    options: tuple[Option, ...] = ()
    exemption: Exemption = Exemption()
    merges: Merges = NO_MERGES
    tables: Mapping[str, Table] | None = None  # By module. Without them, the heuristic inlines.
    recipes: Recipes = NO_RECIPES
    # Functions that get the heuristic's decisions, and from which nothing is outlined.
    placed: frozenset[str] = frozenset()
