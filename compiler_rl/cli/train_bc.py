"""Trains a policy to imitate the decisions in traces.

Of the moves from `tune --moves_path`, it imitates the side that was smaller. With the gin file of
an off-policy agent, such as inlining/dqn.gin, that agent then learns from the traces' rewards.

Example:
  compiler-rl train_bc --data_path default.tfrecord --root_dir runs/clone
"""

from pathlib import Path

from absl import flags

from compiler_rl.cli import options


def define_flags(values: flags.FlagValues) -> None:
    text = "A trace file, a folder or glob pattern of them, or NAME@SHARDS. May be repeated."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=True)
    options.define_path(values, "root_dir", "The folder to write the policy to.")
    options.define_seed(values)
    options.define_problem(values)


def run(values: flags.FlagValues) -> None:
    setup = options.setup(values)
    setup.load_training_gin("bc.gin")
    problem, _ = setup.problem_and_policy()

    from compiler_rl.training.train_bc import train_bc  # Late, so that help is quick.

    summary = train_bc(Path(values.root_dir), values.data_path, problem, values.seed)
    where = "held-out episodes" if summary.held_out else "the episodes that it trained on"
    print(
        f"{summary.updates} updates on {summary.decisions:,} decisions. The policy agrees with "
        f"{summary.agreement:.2%} of the decisions in {where}.\n"
        f"Use it with --policy_path {values.root_dir}."
    )
