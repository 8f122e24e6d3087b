"""Trying a variant of many functions in each build, and keeping the best that each has had.

Functions get their machine code independently, but for the outliner. The builds start from a
snapshot of the optimised modules, as a recipe needs no optimiser.
"""

import collections
import functools
import random
from collections.abc import Mapping, Sequence, Set
from typing import Any

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.advisors.plugin.steps import OLDEST_FOR_RECIPES
from compiler_rl.collect.task import derive_seed
from compiler_rl.errors import InputError
from compiler_rl.llvm.symbols import member_name
from compiler_rl.policy import objectives
from compiler_rl.policy.decisions import Recipes
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.lever import Context, Experiment, Lever, Result, Turn
from compiler_rl.search.levers.options import candidates
from compiler_rl.search.levers.recipes import steps
from compiler_rl.search.levers.recipes.draws import Draws
from compiler_rl.search.levers.recipes.steps import Change, Recipe

_LEAST_SAVING = 0.5
# With the outliner, what a function costs depends on the code that others share with it. So only
# some vary at once, and the others show what they cost among those variants.
_SHARE_IF_OUTLINED = 0.6


class RecipesLever(Lever):
    name = "allocation"

    def __init__(self, context: Context, state: Any) -> None:
        super().__init__(context, state)
        earlier = getattr(context.stored, "recipes", {})
        if earlier and not context.settings.allocation:
            raise InputError(
                "The folder holds a result with allocation, which --noallocation would throw away. "
                "Choose another --output_path."
            )
        self._is_on = context.settings.allocation and _is_possible(context)
        self._recipes = {name: tuple(own) for name, own in (state or earlier).items()}
        self._base: Choices | None = None
        self._changes: list[Change] = []
        self._draws, self._share = Draws(), 1.0
        # Functions that the link folds into one vary together, under the first of their names.
        self._twins: dict[str, list[str]] = {}
        self._best: dict[str, float] = {}  # What they cost with their recipe.
        self._usual: dict[str, float] = {}  # And without any.

    def begin(self, before: Result, best: Result) -> None:
        """Keeps those of its recipes that still win on top of `before`."""
        if not self._is_on or before.choices == self._base:
            return
        builder, lanes = self.context.builder, self.context.lanes
        self._base, earlier, self._recipes = before.choices, self._recipes, {}
        self._changes = steps.usable(self.context, self._base.options)
        build = builder.build(self._with({}), from_snapshot=True)
        usual, spared = self.context.objective.costs(build), builder.spared(self._base, build)
        self._twins = collections.defaultdict(list)
        for name in sorted(usual.by_function.keys() - spared):
            self._twins[usual.twins.get(name, name)].append(name)
        self._usual = self._costs(build)
        self._best = dict(self._usual)
        self._share = _SHARE_IF_OUTLINED if build.has_outlined_code else 1
        if tried := {
            first: earlier[names[0]] for first, names in self._twins.items() if names[0] in earlier
        }:
            choices = self._with(tried)
            (again,) = lanes.run(functools.partial(builder.build, choices, from_snapshot=True))
            self._hear({}, tried, {}, again)

    def propose(self, turn: Turn) -> Experiment | None:
        if not self._best:
            return None
        self._draws.refresh()
        tried, drawn = {}, {}
        for name, cost in self._best.items():
            chance = random.Random(derive_seed(turn.seed, name))
            if chance.random() < self._share:
                drawn[name] = self._draws.draw(name, cost, self._changes, chance)
                tried[name] = self._recipe_of(name)
                for change in drawn[name]:
                    tried[name] = steps.changed(tried[name], change, chance)
        held = {name: self._recipe_of(name) for name in self._best if name not in tried}
        hear = functools.partial(self._hear, held, tried, drawn)
        return Experiment(self._with(held | tried), hear, from_snapshot=True)

    def apply(self, before: Result) -> Choices:
        return before.choices._replace(recipes=dict(self._recipes) if self._is_on else {})

    def take_back(self, choices: Choices, functions: Set[str]) -> Choices:
        names = set(map(member_name, functions))
        kept = {name: own for name, own in choices.recipes.items() if name not in names}
        return choices._replace(recipes=kept)

    def changes(self, before: Result) -> list[frozenset[str]]:
        changed = [first for first in self._best if self._recipe_of(first)]
        changed.sort(key=lambda first: self._best[first] - self._usual[first])
        known = [frozenset(self._twins[first]) for first in changed]
        return [*known, *(frozenset([n]) for n in sorted(set(self._recipes).difference(*known)))]

    def write(self, result: Result) -> Result:
        modules = (each for target in result.build.targets for each in target.modules.values())
        made = {member_name(name) for each in modules for name in each.emits}
        used = {name: own for name, own in result.choices.recipes.items() if name in made}
        return result._replace(decisions=result.decisions._replace(recipes=used))

    def state(self) -> Any:
        return self._recipes

    def _recipe_of(self, first: str) -> Recipe:
        return self._recipes.get(self._twins[first][0], ())

    def _with(self, recipes: Recipes) -> Choices:
        assert self._base
        each = {name: own for first, own in recipes.items() if own for name in self._twins[first]}
        return self._base._replace(recipes=each, options=candidates.quickened(self._base.options))

    def _costs(self, build: Build) -> dict[str, float]:
        costs = self.context.objective.costs(build).by_function
        return {
            first: sum(costs[name] for name in names)
            for first, names in self._twins.items()
            if all(costs.get(name) for name in names)
        }

    def _hear(
        self,
        held: Recipes,
        tried: Recipes,
        drawn: Mapping[str, Sequence[Change]],
        build: Build | BuildError,
    ) -> float:
        if isinstance(build, BuildError):  # The image no longer fits its memory, say.
            progress.say(f"Skipping a set of recipes, because {str(build).splitlines()[0]}")
            return 0
        costs, total = self._costs(build), 0.0
        vetoed = set(map(member_name, self.context.checks.too_deep(build)))
        for name in (each for each in self._best if each in costs):
            if name not in tried:
                if held.get(name) == self._recipe_of(name):
                    self._best[name] = costs[name]
                continue
            saved = self._best[name] - costs[name]
            saved = saved if vetoed.isdisjoint(self._twins[name]) else -1
            if name in drawn:
                self._draws.learn(name, self._best[name], drawn[name], saved)
            if saved >= _LEAST_SAVING:
                total += saved
                self._best[name] = costs[name]
                self._recipes |= dict.fromkeys(self._twins[name], tried[name])
        self._recipes = {name: own for name, own in self._recipes.items() if own}
        return total


def _is_possible(context: Context) -> bool:
    builder = context.builder
    if builder.has_recipes:
        return True
    if context.objective.name == objectives.SIZE:
        progress.say(
            "Skipping register allocation, which needs the plugin and "
            f"LLVM {OLDEST_FOR_RECIPES} or newer."
        )
        return False
    if builder.toolchain.major < OLDEST_FOR_RECIPES:
        raise InputError(
            f"Tuning for speed needs LLVM {OLDEST_FOR_RECIPES} or newer. Build with that."
        )
    raise route.refusal("Tuning for speed", builder.toolchain.clang)
