"""The levers, in the order in which each builds on the others. One file or folder for each."""

from typing import TypeVar

from compiler_rl.policy import objectives
from compiler_rl.search.lever import Lever
from compiler_rl.search.levers.inlining.lever import InliningLever
from compiler_rl.search.levers.merging import MergingLever
from compiler_rl.search.levers.options.lever import OptionsLever
from compiler_rl.search.levers.recipes.lever import RecipesLever

_Class = TypeVar("_Class", bound=type[Lever])
_FOR_SIZE: dict[str, type[Lever]] = {
    each.name: each for each in (OptionsLever, MergingLever, InliningLever, RecipesLever)
}


def register(lever: _Class) -> _Class:
    """Adds `lever` to every later search for size in this process, on top of the others."""
    _FOR_SIZE[lever.name] = lever
    return lever


def for_objective(name: str) -> list[type[Lever]]:
    return [RecipesLever] if name == objectives.SPEED else list(_FOR_SIZE.values())
