"""The search for each function's recipe: its last passes, and the order of its live ranges.

Functions get their machine code independently. So one build tries a new variant of every function
at once, and each keeps the best that it has had. The first is plain clang's.
"""

import functools
import random
from collections.abc import Set
from typing import Any

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.collect.task import derive_seed
from compiler_rl.errors import InputError
from compiler_rl.policy import objectives
from compiler_rl.policy.decisions import Recipes
from compiler_rl.search.build import Build
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.lever import Context, Experiment, Lever, Result, Turn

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
        self._recipes = {name: tuple(steps) for name, steps in (state or earlier).items()}
        self._base: Choices | None = None
        self._best: dict[str, float] = {}  # By function, its cost with its recipe.
        self._began: float | None = None  # The run's progress at the first proposal.

    def begin(self, before: Result, best: Result) -> None:
        """Keeps those of its recipes that still win on top of `before`."""
        if not self._is_on or before.choices == self._base:
            return
        builder, costs = self.context.builder, self.context.objective.costs
        self._base, earlier, self._recipes = before.choices, self._recipes, {}
        # The plain build does not say what its functions cost.
        build = (
            builder.build(self._with({}), explain=True) if self._base == Choices() else before.build
        )
        usual, spared = costs(build), builder.spared(self._base, build)
        self._twins = usual.twins
        self._best = {name: cost for name, cost in usual.by_function.items() if name not in spared}
        if earlier:
            (again,) = self.context.lanes.run(functools.partial(builder.build, self._with(earlier)))
            self._hear(earlier, again)

    def propose(self, turn: Turn) -> Experiment | None:
        if not self._best:
            return None
        self._began = turn.progress if self._began is None else self._began
        progress_made = (turn.progress - self._began) / max(1 - self._began, 1e-9)
        # A pass can upset the profile's counts, and so only seem to win.
        with_passes, tried = self.context.objective.name == objectives.SIZE, {}
        for name in self._best:
            chance = random.Random(derive_seed(turn.seed, self._twins.get(name, name)))
            tried[name] = varied(self._recipes.get(name, ()), chance, progress_made, with_passes)
        return Experiment(self._with(tried), functools.partial(self._hear, tried))

    def apply(self, before: Result) -> Choices:
        return before.choices._replace(recipes=dict(self._recipes) if self._is_on else {})

    def take_back(self, choices: Choices, functions: Set[str]) -> Choices:
        kept = {name: steps for name, steps in choices.recipes.items() if name not in functions}
        return choices._replace(recipes=kept)

    def write(self, result: Result) -> Result:
        modules = (each for target in result.build.targets for each in target.modules.values())
        made = set[str]().union(*(each.emits for each in modules))
        used = {name: steps for name, steps in result.choices.recipes.items() if name in made}
        return result._replace(decisions=result.decisions._replace(recipes=used))

    def state(self) -> Any:
        return self._recipes

    def _with(self, recipes: Recipes) -> Choices:
        assert self._base
        return self._base._replace(recipes=recipes)

    def _hear(self, tried: Recipes, build: Build | BuildError) -> float:
        if isinstance(build, BuildError):  # The image no longer fits its memory, say.
            progress.say(f"Skipping a set of recipes, because {str(build).splitlines()[0]}")
            return 0
        costs, total = self.context.objective.costs(build).by_function, 0.0
        vetoed = self.context.checks.too_deep(build)
        for name in tried.keys() & self._best.keys() & costs.keys() - vetoed:
            if (saved := self._best[name] - costs[name]) >= _LEAST_SAVING:
                total += saved
                self._best[name], self._recipes[name] = costs[name], tried[name]
        return total


def _is_possible(context: Context) -> bool:
    builder = context.builder
    if builder.uses_plugin and builder.toolchain.major >= OLDEST_LLVM:
        return True
    if context.objective.name == objectives.SIZE:
        progress.say(
            f"Skipping register allocation, which needs the plugin and LLVM {OLDEST_LLVM} or newer."
        )
        return False
    if builder.toolchain.major < OLDEST_LLVM:
        raise InputError(f"Tuning for speed needs LLVM {OLDEST_LLVM} or newer. Build with that.")
    raise route.refusal("Tuning for speed", builder.toolchain.clang)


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
