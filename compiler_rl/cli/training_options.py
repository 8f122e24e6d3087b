"""What the commands that train have in common."""

from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from compiler_rl.cli import options
from compiler_rl.library import training
from compiler_rl.library.arguments import DEFAULT_MINUTES

if TYPE_CHECKING:
    from compiler_rl.training.run.summary import Summary


def define_minutes(values: flags.FlagValues, default_minutes: float = DEFAULT_MINUTES) -> None:
    text = f"Wall-clock budget of this invocation; {default_minutes:g} if no budget is given."
    flags.DEFINE_float("minutes", None, text, flag_values=values)


def define_budget(values: flags.FlagValues, default_minutes: float = DEFAULT_MINUTES) -> None:
    define_minutes(values, default_minutes)
    text = "Iterations in this invocation. Unlike --minutes, this repeats exactly."
    flags.DEFINE_integer("num_iterations", None, text, 1, flag_values=values)


def define_training(values: flags.FlagValues) -> None:
    options.define_corpora(values)
    options.define_path(values, "root_dir", "The run's folder. A run in it is resumed.")
    options.define_policy(values, "default")
    define_budget(values)
    options.define_seed(values)
    options.define_compiling(values)


def train(values: flags.FlagValues, *, distributed: bool) -> training.TrainingResult:
    """Trains as the flags of `define_training` say."""
    return training.train(
        values.data_path,
        values.root_dir,
        policy=values.policy_path,
        minutes=values.minutes,
        num_iterations=values.num_iterations,
        seed=values.seed,
        distributed=distributed,
        **options.common(values),
    )


def describe(summary: "Summary | training.TrainingResult", root_dir: Path) -> str:
    where = "held out" if summary.held_out else "which the policy trained on"
    return (
        f"{summary.updates} updates from {summary.episodes:,} episodes in "
        f"{summary.wall_seconds / 60:.1f} minutes ({summary.cpu_seconds / 60:.1f} CPU-minutes).\n"
        f"Gain on {', '.join(summary.validation_programs)} ({where}): "
        f"warm start {summary.warm_start_gain:z.2%}, last {summary.last_gain:z.2%}, "
        f"best {summary.best_gain:z.2%}.\n"
        f"Use the best policy with --policy_path {root_dir}. Report: {root_dir / 'report.html'}"
    )
