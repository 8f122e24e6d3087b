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
from compiler_rl.policy import locate, shipped

# A policy to start from would overrule these.
_ASKS_FOR_NEW_NETWORK = re.compile(
    r"\b(Features\.|Inlining\.(features|ir2vec_vocabulary|waits_for_link)|Training\.teacher)"
)


def choose(
    setup: Setup,
    data_paths: Sequence[Path],
    root_dir: Path,
    policy: policies.Source | None,
    distributed: bool,
) -> tuple[policies.Source, str]:
    """The policy, and the name of the gin file in the problem's folder."""
    is_inlining = setup.problem == "inlining"
    resumed = _features_of(root_dir) if is_inlining else None
    if policy is None:
        is_free = is_inlining and not (resumed or distributed or _is_particular(setup))
        policy = _best_shipped(setup, data_paths) if is_free else locate.DEFAULT
    if is_inlining and not distributed and (resumed or _features_of(policy)) in features.SETS[1:]:
        return policy, "ppo_refine.gin"
    is_lto = is_inlining and any(map(corpus.has_lto, data_paths))
    return policy, f"{'distributed_' if distributed else ''}ppo{'_lto' if is_lto else ''}.gin"


def _is_particular(setup: Setup) -> bool:
    """A cluster counts, as its workers may lack the plugin."""
    bindings = arguments.strings("gin_bindings", setup.gin_bindings)
    return bool(
        setup.gin_files
        or setup.scheduler_address
        or any(map(_ASKS_FOR_NEW_NETWORK.search, bindings))
    )


def _best_shipped(setup: Setup, data_paths: Sequence[Path]) -> str:
    with contextlib.suppress(InputError):  # It is raised again once gin has edited the corpora.
        corpora = corpus.open_corpora(data_paths)
        fits = all(each.can_load_plugin for each in corpora)
        if fits and route.plugin_for(setup.toolchain(corpora).clang):
            progress.say(f"Starting from {shipped.PRETRAINED_IR}.")
            return shipped.PRETRAINED_IR
    return locate.DEFAULT


def _features_of(source: policies.Source) -> str | None:
    """None unless it is a network."""
    with contextlib.suppress(InputError):
        if not callable(source):
            return inliners.features_of(policies.network(source))
    return None
