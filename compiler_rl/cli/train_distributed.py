"""Trains a policy with reinforcement learning, on a Dask cluster.

It joins the cluster at --scheduler_address, or starts one on this machine. In all else it is like
train_locally, but it learns from episodes as they arrive, so a run does not repeat exactly.

Example:
  compiler-rl train_distributed --data_path corpus --root_dir runs/mine --minutes 60 \\
      --scheduler_address tcp://HOST:8786
"""

import time
from pathlib import Path

from absl import flags

from compiler_rl.cli import options, training_options
from compiler_rl.policy import locate


def define_flags(values: flags.FlagValues) -> None:
    training_options.define_training(values)
    values["num_iterations"].help = "Iterations in this invocation."


def run(values: flags.FlagValues) -> None:
    start, minutes = time.monotonic(), training_options.minutes(values)

    # Imported late, so that help does not wait for TensorFlow; but before gin reads settings.
    from compiler_rl.training.run.budget import Budget
    from compiler_rl.training.settings import Settings
    from compiler_rl.training.train import streaming_batches, train

    problem = training_options.load_problem(values, "distributed_ppo.gin")
    corpora = options.load_corpora(values)
    warm_start = locate.load(values.policy_path, problem.name)
    root_dir, budget = Path(values.root_dir), Budget(minutes, values.num_iterations, start)
    settings = Settings.from_gin()
    with options.open_collector(values, problem, corpora, on_dask=True) as collector:
        summary = train(
            root_dir,
            corpora,
            collector,
            budget,
            seed=values.seed,
            warm_start=warm_start,
            settings=settings,
            make_batches=streaming_batches(settings),
        )
    print(training_options.describe(summary, root_dir))
    bound = settings.streaming.max_staleness
    print(f"Dropped {summary.dropped_episodes:,} episodes that were over {bound} updates old.")
