"""The steps in steps.toml, which of them a program can try, and how one changes a recipe."""

import functools
import random
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.llvm import cc1
from compiler_rl.llvm.options import LATE, Option
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import objectives
from compiler_rl.search.lever import Context
from compiler_rl.search.levers import targets
from compiler_rl.search.levers.options import candidates

_TABLE = Path(__file__).with_name("steps.toml")
_USUAL_SAVING = 0.15  # Per cent, of a step that has not been measured.
_MOST_PASSES = 8
_SEEDS = 1_000_000

Recipe = tuple[str, ...]


class Change(NamedTuple):
    """Steps that are tried together. One that ends in a colon gets a random seed."""

    steps: tuple[str, ...]
    expected: float = _USUAL_SAVING

    @property
    def kind(self) -> str:
        return _kind(self.steps[0])


ORDER, TWEAK = Change(("order:",), 0.25), Change(("tweak:",), 0.2)


def for_target(triple: str, toolchain: Toolchain) -> list[Change]:
    rows = tomllib.loads(_TABLE.read_text("utf-8"))["step"]
    found = [
        Change(tuple(row["steps"]), targets.expected(triple, row.get("expected"), _USUAL_SAVING))
        for row in rows
        if targets.matches(triple, row.get("targets", [""]))
    ]
    return [each for each in found if each.kind != "set" or _exists(each, toolchain)]


def usable(context: Context, chosen: Sequence[Option]) -> list[Change]:
    """Those that can make a difference under the build's own flags and the options `chosen`."""
    builder = context.builder
    modules = list(filter(builder.is_advised, builder.modules.values()))
    triple = next((cc1.value_of(each.arguments, "-triple") for each in modules), None) or ""
    words = {word for each in modules for word in each.arguments}
    words.update(word for each in builder.corpora if each.link for word in each.link.arguments)
    given = list(words)
    undoing = candidates.undoing(chosen)
    idle = {_subject(step) for step in undoing}
    idle |= {"attr:minsize"} if "-Os" not in words else set()
    idle |= {"attr:optsize"} if "-Oz" not in words else set()
    found = [
        each
        for each in for_target(triple, builder.toolchain)
        if idle.isdisjoint((each.steps[0], _subject(each.steps[0])))
        and not (each.kind == "set" and _option(each).is_set_by(given))
    ]
    if context.objective.name == objectives.SPEED:
        # These can upset the profile's counts, and so only seem to win.
        found = [each for each in found if each.kind not in ("pass", "attr")]
    return [*found, *(Change((step,)) for step in undoing), ORDER, TWEAK]


def changed(recipe: Recipe, change: Change, chance: random.Random) -> Recipe:
    """A pass or a tweak is added, and an order replaced. Any other step is put in or taken out."""
    if change == TWEAK:
        return (*recipe, f"tweak:{chance.randrange(_SEEDS)}")
    # A tweak names live ranges by their numbers, which anything else would change.
    kept = [step for step in recipe if _kind(step) != "tweak"]
    if change == ORDER:
        kept = [step for step in kept if _kind(step) != "order"]
        return (*kept, f"order:{chance.randrange(_SEEDS)}")
    if change.kind == "pass":
        passes = [*(step for step in kept if _kind(step) == "pass"), *change.steps]
        return (*passes[-_MOST_PASSES:], *(step for step in kept if _kind(step) != "pass"))
    (own,) = change.steps
    others = [step for step in kept if _subject(step) != _subject(own)]
    return tuple(others) if own in kept else (*others, own)


def _kind(step: str) -> str:
    return step.partition(":")[0]


def _subject(step: str) -> str:
    """Steps with the same subject contradict each other."""
    return "attr" if _kind(step) == "attr" else step.partition(":")[2].partition("=")[0]


def _option(change: Change) -> Option:
    return Option("", LATE, tuple(f"-{step.partition(':')[2]}" for step in change.steps))


@functools.cache
def _exists(change: Change, toolchain: Toolchain) -> bool:
    return candidates.exists(_option(change), toolchain)
