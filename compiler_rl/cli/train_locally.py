"""Trains a policy with reinforcement learning, on this machine.

It starts from --policy_path, or from a clone of the default heuristic, and keeps the policy that
validates best. With several programs, one is held out for validation.

Example:
  compiler-rl train_locally --data_path corpus --root_dir runs/mine --minutes 10
"""

import time
from pathlib import Path

from absl import flags

from compiler_rl.cli import options, training_options
from compiler_rl.corpus import corpus
from compiler_rl.policy import locate

define_flags = training_options.define_training


def run(values: flags.FlagValues) -> None:
    start, minutes = time.monotonic(), training_options.minutes(values)
    is_lto = values.problem == "inlining" and any(
        corpus.has_lto(Path(path)) for path in values.data_path
    )
    problem = training_options.load_problem(values, "ppo_lto.gin" if is_lto else "ppo.gin")
    corpora = options.load_corpora(values)
    warm_start = locate.load(values.policy_path, problem.name)

    # Imported late, so that help and mistakes do not wait for TensorFlow.
    from compiler_rl.training.run.budget import Budget
    from compiler_rl.training.train import train

    root_dir, budget = Path(values.root_dir), Budget(minutes, values.num_iterations, start)
    with options.open_collector(values, problem, corpora) as collector:
        summary = train(
            root_dir, corpora, collector, budget, seed=values.seed, warm_start=warm_start
        )
    print(training_options.describe(summary, root_dir))
