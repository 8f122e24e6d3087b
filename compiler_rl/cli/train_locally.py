"""Trains a policy with reinforcement learning, on this machine.

It starts from --policy_path. Without one, it starts from pretrained-ir if the plugin is set up, and
otherwise from a clone of the default heuristic. It keeps the policy that validates best.

Example:
  compiler-rl train_locally --data_path corpus --root_dir runs/mine --minutes 10
"""

from absl import flags

from compiler_rl.cli import training_options

define_flags = training_options.define_training


def run(values: flags.FlagValues) -> None:
    result = training_options.train(values, distributed=False)
    print(training_options.describe(result, result.root_dir))
