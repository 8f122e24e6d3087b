"""Where a run starts, and with which gin file, if the user names neither."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.advisors import inliners, route
from compiler_rl.advisors.plugin import features
from compiler_rl.corpus import corpus
from compiler_rl.errors import InputError
from compiler_rl.library import arguments, policies
from compiler_rl.library.setup import Setup
from compiler_rl.policy import locate, regret, shipped
from compiler_rl.policy.portable import PortablePolicy

# A policy to start from would overrule these.
_ASKS_FOR_NEW_NETWORK = re.compile(
    r"\b(Features\.|Inlining\.(features|ir2vec_vocabulary|waits_for_link)|Training\.teacher)"
)
_ASKS_FOR_OTHER_LEARNER = re.compile(r"PPO|\bOnPolicy\.|\bTraining\.(learner|reward)")


def choose(
    setup: Setup,
    data_paths: Sequence[Path],
    root_dir: Path,
    policy: policies.Source | None,
    distributed: bool,
) -> tuple[policies.Source, str]:
    """The policy, and the name of the gin file in the problem's folder."""
    is_inlining = setup.problem == "inlining"
    resumed = _network(root_dir) if is_inlining else None
    if policy is None:
        is_free = is_inlining and not (resumed or distributed or _is_particular(setup))
        policy = _best_shipped(setup, data_paths) if is_free else locate.DEFAULT
    start = (resumed or _network(policy)) if is_inlining and not distributed else None
    measures_moves = regret.is_scored_by(start.metadata) if start else setup.problem == "recipes"
    if measures_moves and not (distributed or _binds(setup, _ASKS_FOR_OTHER_LEARNER)):
        return policy, "regret.gin"
    if start and inliners.features_of(start) != features.LLVM:
        return policy, "ppo_lto.gin"  # It holds a good policy in place.
    is_lto = is_inlining and any(map(corpus.has_lto, data_paths))
    return policy, f"{'distributed_' if distributed else ''}ppo{'_lto' if is_lto else ''}.gin"


def _is_particular(setup: Setup) -> bool:
    """A cluster counts, as its workers may lack the plugin."""
    return bool(setup.gin_files or setup.scheduler_address or _binds(setup, _ASKS_FOR_NEW_NETWORK))


def _binds(setup: Setup, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, arguments.strings("gin_bindings", setup.gin_bindings)))


def _best_shipped(setup: Setup, data_paths: Sequence[Path]) -> str:
    with contextlib.suppress(InputError):  # It is raised again once gin has edited the corpora.
        corpora = corpus.open_corpora(data_paths)
        fits = all(each.can_load_plugin for each in corpora)
        if fits and route.plugin_for(setup.toolchain(corpora).clang):
            progress.say(f"Starting from {shipped.PRETRAINED_IR}.")
            return shipped.PRETRAINED_IR
    return locate.DEFAULT


def _network(source: policies.Source) -> PortablePolicy | None:
    with contextlib.suppress(InputError):
        if not callable(source):
            return policies.network(source)
    return None
