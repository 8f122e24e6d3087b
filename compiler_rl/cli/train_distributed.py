"""Trains a policy with reinforcement learning, on a Dask cluster.

It joins the cluster at --scheduler_address, or starts one on this machine. In all else it is like
train_locally, but it learns from episodes as they arrive, so a run does not repeat exactly.

Example:
  compiler-rl train_distributed --data_path corpus --root_dir runs/mine --minutes 60 \\
      --scheduler_address tcp://HOST:8786
"""

from absl import flags

from compiler_rl.cli import training_options


def define_flags(values: flags.FlagValues) -> None:
    training_options.define_training(values)
    values["num_iterations"].help = "Iterations in this invocation."


def run(values: flags.FlagValues) -> None:
    result = training_options.train(values, distributed=True)
    print(training_options.describe(result, result.root_dir))
    bound = result.max_staleness
    print(f"Dropped {result.dropped_episodes:,} episodes that were over {bound} updates old.")
