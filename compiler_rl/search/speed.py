"""`tune --objective speed`: for each hot function, the allocation that executes least."""

import dataclasses
import itertools
import time
from collections.abc import Sequence

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.task import derive_seed
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import executed
from compiler_rl.policy import objectives
from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.search import candidates, store
from compiler_rl.search.budget import Budget
from compiler_rl.search.build import Build
from compiler_rl.search.builder import Builder
from compiler_rl.search.check_command import CheckCommand
from compiler_rl.search.folder import Folder
from compiler_rl.search.lanes import Lanes
from compiler_rl.search.recipes import OLDEST_LLVM, Costs, RecipeSearch
from compiler_rl.search.run import Settings

_HOT_SHARE = 0.995  # The hottest functions that make up this much are searched.
_LAST_BUILDS = 2.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    default_instructions: int  # Executed under the profile.
    tuned_instructions: int
    hot_functions: int
    improved_functions: int
    iterations: int


def tune(
    corpora: Sequence[Corpus], folder: Folder, collector: Collector, settings: Settings
) -> Result:
    """Ctrl-C still stores what has been found."""
    stored = folder.load_policy()
    _check(stored and stored.metadata.get("objective") != objectives.SPEED, folder, collector)
    state, budget = folder.load_state(), Budget(settings.deadline)
    builder = Builder(corpora, collector, None, counts=True)
    lanes = Lanes.for_builds(collector.executor.workers, is_lto=builder.is_lto)
    default = builder.by_heuristic(())
    hot = _hot(default.executed())
    usual = default.mixes()

    def measure(build: Build) -> Costs:
        mixes = build.mixes()
        comparable = (hot & mixes.keys()) - executed.drifted(usual, mixes)
        return Costs({name: mixes[name].total() for name in comparable})

    search = RecipeSearch(
        builder.for_speed,
        measure,
        lanes,
        with_passes=False,  # A pass can upset the profile's counts, and so only seem to win.
        spared=candidates.protected(default, builder.exclude),
    )

    def keep() -> Result:
        build = builder.for_speed(search.recipes)
        before, after = (round(sum(each.executed().values())) for each in (default, build))
        about = {
            **store.describe(builder, collector, settings.outputs),
            "objective": objectives.SPEED,
            "needs_plugin": True,
            "default_instructions": before,
            "tuned_instructions": after,
        }
        policy = NamedPolicy(Decisions(about, recipes=dict(search.recipes)), None)
        command = settings.demands.check_command
        if command and (failure := CheckCommand(command).failure(build, policy)):
            raise Error(f"The result does not pass the check, and is not stored: {failure}")
        folder.save_policy(policy)
        return Result(
            default_instructions=before,
            tuned_instructions=after,
            hot_functions=len(hot),
            improved_functions=len(search.recipes),
            iterations=state.recipe_tries,
        )

    search.begin(state.recipes or getattr(stored, "recipes", {}))
    rounds, seconds = settings.iterations, 0.0
    try:
        with budget.shown():
            for number in itertools.count() if rounds is None else range(rounds):
                start = time.monotonic()
                lanes.make_room()
                seconds = max(time.monotonic() - start, 0.9 * seconds)
                state.recipes = dict(search.recipes)
                folder.save_state(state)
                if budget.seconds_left() < _LAST_BUILDS * seconds:
                    break
                state.recipe_tries += 1
                used = max(budget.share_used(), number / rounds if rounds else 0)
                search.start(derive_seed(settings.seed, state.recipe_tries), used)
            lanes.finish_all()
    except KeyboardInterrupt:
        progress.say("Storing what has been found. Ctrl-C again skips that.")
        keep()
        raise
    state.recipes = dict(search.recipes)
    folder.save_state(state)
    return keep()


def _check(holds_other_result: object, folder: Folder, collector: Collector) -> None:
    if holds_other_result:
        raise InputError(f"{folder.path} holds a result for size. Choose another --output_path.")
    if collector.toolchain.major < OLDEST_LLVM:
        raise InputError(f"Tuning for speed needs LLVM {OLDEST_LLVM} or newer. Build with that.")
    if not collector.executor.plugin:
        raise route.refusal("Tuning for speed", collector.toolchain.clang)


def _hot(executed: dict[str, float]) -> set[str]:
    if not executed:
        raise InputError(
            "No function ran in the profile. Make it again, from this source and the same flags."
        )
    ranked = sorted(executed, key=executed.__getitem__, reverse=True)
    before = itertools.accumulate(map(executed.__getitem__, ranked), initial=0.0)
    limit = _HOT_SHARE * sum(executed.values())
    return {name for name, total in zip(ranked, before, strict=False) if total < limit}
