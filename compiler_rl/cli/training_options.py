"""What the commands that train have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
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
    options.define_policy(values, None)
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
    lines = [
        f"{summary.updates} updates from {summary.episodes:,} episodes in "
        f"{summary.wall_seconds / 60:.1f} minutes ({summary.cpu_seconds / 60:.1f} CPU-minutes).",
        f"Gain on {', '.join(summary.validation_programs)} ({where}): "
        + _stages(summary.warm_start_gain, summary.last_gain, summary.best_gain),
    ]
    if summary.shipped_gains:
        gains = (f"{name} {gain:z.2%}" for name, gain in summary.shipped_gains.items())
        lines.append(f"The shipped policies gain there: {', '.join(gains)}.")
    if summary.llvm_gain is not None:
        lines.append(f"The best one's clone for export_policy gains {summary.llvm_gain:z.2%}.")
    if (first := summary.warm_start_module_gain) is not None:
        stages = _stages(first, summary.last_module_gain, summary.best_module_gain)
        lines.append(f"Gain on held-out modules: {stages}")
    if summary.progress:
        lines.append(_trends(summary.progress))
    lines.append(
        f"Use the best policy with --policy_path {root_dir}. Report: {root_dir / 'report.html'}"
    )
    return "\n".join(lines)


def _stages(first: float | None, last: float | None, best: float | None) -> str:
    return f"warm start {first:z.2%}, last {last:z.2%}, best {best:z.2%}."


def _trends(updates: Sequence[Mapping[str, float]]) -> str:
    count = -(-len(updates) // 10)
    trends = []
    for key, name in (("reward", "reward"), ("kl", "KL"), ("entropy", "entropy")):
        if values := [each[key] for each in updates if key in each]:
            trends.append(f"{name} {fmean(values[:count]):z.3g} to {fmean(values[-count:]):z.3g}")
    return f"From the first tenth of the updates to the last: {', '.join(trends)}."
