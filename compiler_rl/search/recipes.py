"""The search for each function's recipe: its last passes, and the order of its live ranges.

Functions get their machine code independently. So one build tries a new variant of every function
at once, and each keeps the best that it has had. The first is plain clang's.
"""

import collections
import functools
import random
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from compiler_rl import progress
from compiler_rl.collect.task import derive_seed
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy.decisions import Recipes
from compiler_rl.search.build import Build
from compiler_rl.search.builder import BuildError
from compiler_rl.search.lanes import Lanes

OLDEST_LLVM = 21  # The first to install the header of the allocator's advisor.

# Default pipelines run each of these, with these parameters, and leave out another run only for its
# compile time. Beside each is where they run it. A pass that they do not run has no place here.
PASSES = (
    "simplifycfg<hoist-common-insts;sink-common-insts>",  # After the vectorisers.
    "simplifycfg<switch-range-to-icmp;switch-to-lookup;forward-switch-cond>",  # There too.
    "gvn",  # After inlining, and at an LTO link.
    "early-cse<memssa>",  # After inlining.
    "jump-threading",  # After inlining, and at an LTO link. It can make a branch of a select.
    "correlated-propagation",  # After inlining.
    "reassociate",  # After inlining.
    "instcombine<no-verify-fixpoint>",  # Throughout.
    "mldst-motion",  # Beside gvn.
    "loop(loop-rotate)",  # Ahead of the vectorisers. It copies headers, as at -Os and -O2.
    "loop-mssa(licm)",  # After inlining, and after unrolling.
)
_TIDYING = ("instcombine<no-verify-fixpoint>", "simplifycfg")
_MOST_PASSES = 6
_SEEDS = 1_000_000
_LEAST_SAVING = 0.5


class Costs(NamedTuple):
    """Of the functions that are worth a try."""

    by_function: Mapping[str, float]
    twins: Mapping[str, str] = {}  # For those that the link folds into one, the first of them.


class RecipeSearch:
    def __init__(
        self,
        build: Callable[[Recipes], Build],
        measure: Callable[[Build], Costs],
        lanes: Lanes,
        *,
        with_passes: bool,
        spared: Set[str] = frozenset(),
        too_deep: Callable[[Build], Set[str]] = lambda build: frozenset(),
    ) -> None:
        """The functions in `spared` get no recipe, and those that are `too_deep` no new one."""
        self._build, self._measure, self._lanes = build, measure, lanes
        self._with_passes, self._spared, self._too_deep = with_passes, spared, too_deep
        self.recipes: dict[str, tuple[str, ...]] = {}
        self.saving = 0.0

    def begin(self, earlier: Recipes) -> None:
        """Keeps those of the `earlier` recipes that still win."""
        built = list[Build | BuildError]()
        for recipes in ({}, earlier) if earlier else ({},):
            self._lanes.start(functools.partial(self._build, recipes), built.append)
        self._lanes.finish_all()
        if isinstance(built[0], BuildError):
            raise built[0]
        costs = self._measure(built[0])
        self._twins = costs.twins
        self._best = {n: cost for n, cost in costs.by_function.items() if n not in self._spared}
        self._tolerated = self._too_deep(built[0])
        if earlier:
            self._finish(earlier, built[1])

    def start(self, seed: int, progress_made: float) -> None:
        """Starts a try in a free lane. `progress_made` runs from 0 to 1 over the whole search."""
        tried = {}
        for name in self._best:
            chance = random.Random(derive_seed(seed, self._twins.get(name, name)))
            recipe = self.recipes.get(name, ())
            tried[name] = varied(recipe, chance, progress_made, self._with_passes)
        self._lanes.start(
            functools.partial(self._build, tried), functools.partial(self._finish, tried)
        )

    def _finish(self, tried: Recipes, build: Build | BuildError) -> None:
        if isinstance(build, BuildError):  # The image no longer fits its memory, say.
            progress.say(f"Skipping a set of recipes, because {str(build).splitlines()[0]}")
            return
        costs, vetoed = self._measure(build).by_function, self._too_deep(build) - self._tolerated
        for name in tried.keys() & self._best.keys() & costs.keys() - vetoed:
            if (saved := self._best[name] - costs[name]) >= _LEAST_SAVING:
                self.saving += saved
                self._best[name], self.recipes[name] = costs[name], tried[name]


def varied(
    recipe: tuple[str, ...], chance: random.Random, progress_made: float, with_passes: bool
) -> tuple[str, ...]:
    """Passes change the code that orders act on, and orders undo tweaks, so they come first."""
    passes, order, tweaks = (
        [step for step in recipe if step.startswith(kind)] for kind in ("pass", "order", "tweak")
    )
    early = 1 - progress_made
    weights = (with_passes * early**2, 0.15 + 0.7 * early, 1.5 * progress_made)
    (kind,) = chance.choices(("pass", "order", "tweak"), weights)
    if kind == "pass":
        added = [*chance.sample(PASSES, 2), *_TIDYING[: chance.randrange(3)]]
        passes, tweaks = [*passes, *(f"pass:{name}" for name in added)][-_MOST_PASSES:], []
    elif kind == "order":
        order, tweaks = [f"order:{chance.randrange(_SEEDS)}"], []
    else:
        tweaks.append(f"tweak:{chance.randrange(_SEEDS)}")
    return (*passes, *order, *tweaks)


def sizes(build: Build) -> Costs:
    """Each function's bytes in the images. Of a template, only the first copy is there."""
    totals, twins = collections.defaultdict[str, float](float), {}
    for _, symbol, cost in build.costs():
        name = source_name(symbol)
        if cost.is_function and not (cost.mergeable and name in totals):
            totals[name] += cost.size
            if cost.twins:
                twins[name] = source_name(cost.twins[0])
    return Costs(totals, twins)
