"""`compiler_rl.train`."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from compiler_rl import configuration
from compiler_rl.corpus import corpus
from compiler_rl.library import arguments, policies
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
    validation_programs: list[str]
    held_out: bool  # Whether the policy never trained on those.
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
    policy: policies.Source = locate.DEFAULT,
    minutes: float | None = None,
    num_iterations: int | None = None,
    seed: int = 0,
    distributed: bool = False,
    **common: Unpack[Common],
) -> TrainingResult:
    """Trains with reinforcement learning, starting from `policy` or resuming the run in `root_dir`.

    It stops after `minutes` or `num_iterations`, and after 10 minutes if neither is given. With
    several programs, one is held out for validation. With `distributed`, it learns from episodes
    as they arrive from a Dask cluster, so a run does not repeat exactly.
    """
    start, setup = time.monotonic(), Setup.of(common)
    iterations = arguments.optional_whole("num_iterations", num_iterations, 1)
    minutes, seed = arguments.minutes(minutes, iterations), arguments.whole("seed", seed, 0)
    paths, folder = arguments.paths("data_path", data_path), arguments.path("root_dir", root_dir)
    with configuration.isolated():
        setup.load_training_gin(_default_gin(setup.problem, paths, distributed))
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
        validation_programs=summary.validation_programs,
        held_out=summary.held_out,
        iterations=summary.iterations,
        updates=summary.updates,
        episodes=summary.episodes,
        dropped_episodes=summary.dropped_episodes,
        max_staleness=settings.streaming.max_staleness if distributed else None,
        wall_seconds=summary.wall_seconds,
        cpu_seconds=summary.cpu_seconds,
        failures=summary.failures,
    )


def _default_gin(problem: str, paths: Sequence[Path], distributed: bool) -> str:
    is_lto = problem == "inlining" and any(map(corpus.has_lto, paths))
    return f"{'distributed_' if distributed else ''}ppo{'_lto' if is_lto else ''}.gin"
