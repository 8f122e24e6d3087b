"""`compiler_rl.train`."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from compiler_rl import configuration
from compiler_rl.library import arguments, policies, training_defaults
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup, open_corpora
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """Counts and times include the earlier invocations in the same folder."""

    root_dir: Path
    policy: Policy = dataclasses.field(repr=False)  # The one that validated best.
    algorithm: str
    # The shares of the default's cost that were saved on `validation_programs`.
    warm_start_gain: float
    last_gain: float
    best_gain: float
    shipped_gains: dict[str, float]  # By the name of the policy.
    llvm_gain: float | None  # Of the clone that `export_policy` writes, if it needs one.
    validation_programs: list[str]
    held_out: bool  # Whether the policy never trained on those.
    # The first three again, on the modules that were held out if only one program validates.
    warm_start_module_gain: float | None
    last_module_gain: float | None
    best_module_gain: float | None
    # At each update: the mean `reward` of an episode, and `kl` and `entropy` if it has them.
    progress: list[dict[str, float]] = dataclasses.field(repr=False)
    iterations: int
    updates: int
    episodes: int
    dropped_episodes: int  # Over `max_staleness` updates old; not among `episodes`.
    max_staleness: int | None  # Only a distributed run drops episodes.
    wall_seconds: float
    cpu_seconds: float
    failures: dict[str, str]  # The cause, by module.


def train(
    data_path: PathLike | Sequence[PathLike],
    root_dir: PathLike,
    *,
    policy: policies.Source | None = None,
    minutes: float | None = None,
    num_iterations: int | None = None,
    seed: int = 0,
    distributed: bool = False,
    **common: Unpack[Common],
) -> TrainingResult:
    """Trains with reinforcement learning, starting from `policy` or resuming the run in `root_dir`.

    Without a `policy` it starts from `pretrained-ir` if the plugin is set up and no setting asks
    for a new network, and otherwise from a clone of the heuristic. It stops after `minutes` or
    `num_iterations`, and after 10 minutes if neither is given. With `distributed`, it learns from
    episodes as they arrive from a Dask cluster, so a run does not repeat exactly.
    """
    start, setup = time.monotonic(), Setup.of(common)
    iterations = arguments.optional_whole("num_iterations", num_iterations, 1)
    minutes, seed = arguments.minutes(minutes, iterations), arguments.whole("seed", seed, 0)
    paths, folder = arguments.paths("data_path", data_path), arguments.path("root_dir", root_dir)
    with configuration.isolated():
        policy, gin_file = training_defaults.choose(setup, paths, folder, policy, distributed)
        setup.load_training_gin(gin_file)
        problem, warm_start = setup.problem_and_policy(policy)
        corpora = open_corpora(paths)

        from compiler_rl.training import train as training  # These import TensorFlow.
        from compiler_rl.training.run.budget import Budget
        from compiler_rl.training.settings import Settings

        settings = Settings.from_gin()
        with setup.open_collector(problem, corpora, on_dask=distributed) as collector:
            summary = training.train(
                folder,
                corpora,
                collector,
                Budget(minutes, iterations, start),
                seed=seed,
                warm_start=warm_start,
                settings=settings,
                make_batches=training.streaming_batches(settings) if distributed else None,
            )
    first, last, best = summary.warm_start_gain, summary.last_gain, summary.best_gain
    assert first is not None and last is not None and best is not None  # Every run validates.
    return TrainingResult(
        root_dir=folder,
        policy=locate.load_network(folder),
        algorithm=summary.algorithm,
        warm_start_gain=first,
        last_gain=last,
        best_gain=best,
        shipped_gains=summary.shipped_gains,
        llvm_gain=summary.llvm_gain,
        validation_programs=summary.validation_programs,
        held_out=summary.held_out,
        warm_start_module_gain=summary.warm_start_module_gain,
        last_module_gain=summary.last_module_gain,
        best_module_gain=summary.best_module_gain,
        progress=summary.progress,
        iterations=summary.iterations,
        updates=summary.updates,
        episodes=summary.episodes,
        dropped_episodes=summary.dropped_episodes,
        max_staleness=settings.streaming.max_staleness if distributed else None,
        wall_seconds=summary.wall_seconds,
        cpu_seconds=summary.cpu_seconds,
        failures=summary.failures,
    )
