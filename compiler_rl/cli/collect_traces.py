"""Records decisions as a TFRecord of SequenceExamples, one per episode.

Without --policy_path these are the default heuristic's. A policy samples its actions, and its
rewards are measured against the default.

Example:
  compiler-rl collect_traces --data_path corpus --output_path default.tfrecord
"""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from compiler_rl.cli import options
from compiler_rl.library.tracing import TracedModule, collect_traces
from compiler_rl.storage import files

_COLUMNS = ("module", "episodes", "decisions", "default_cost", "policy_cost", "failure")


def define_flags(values: flags.FlagValues) -> None:
    options.define_corpora(values)
    options.define_path(values, "output_path", "The trace to write; compressed if it ends in .gz.")
    options.define_policy(values, "default")
    text = "The share of the modules to use."
    flags.DEFINE_float("sampling_rate", 1.0, text, 0.0, 1.0, flag_values=values)
    for name, text in (
        ("module_filter", "Use only modules whose name contains this regular expression."),
        ("key_filter", "Keep only episodes whose function, else module, name contains this one."),
        ("output_performance_path", "Also write a CSV table with a row per module."),
    ):
        options.define_path(values, name, text, required=False)
    options.define_seed(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    table = Path(values.output_performance_path) if values.output_performance_path else None
    if table:
        files.check_replaceable(table, "a performance table", _is_table)
    traces = collect_traces(
        values.data_path,
        values.output_path,
        policy=values.policy_path,
        sampling_rate=values.sampling_rate,
        module_filter=values.module_filter,
        key_filter=values.key_filter,
        seed=values.seed,
        **options.common(values),
    )
    if table:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([_COLUMNS, *map(_row, traces.modules)])
        files.write_text(table, text.getvalue())
    print(f"{values.output_path}: {traces.episodes} episodes from {len(traces.modules)} modules")


def _row(module: TracedModule) -> Sequence[object]:
    costs = module.default_cost, module.policy_cost
    cause = module.failure and module.failure.splitlines()[0]
    return module.name, module.episodes, module.decisions, *costs, cause


def _is_table(path: Path) -> bool:
    return path.is_file() and files.read_text(path).startswith(",".join(_COLUMNS))
