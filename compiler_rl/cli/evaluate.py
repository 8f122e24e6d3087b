"""Compares a policy with the default heuristic, program by program.

Example:
  compiler-rl evaluate --data_path corpus --policy_path runs/mine --json result.json

With --benchmark_command, it also links the program both ways and times the two builds:
  compiler-rl evaluate --problem regalloc_eviction --data_path corpus --policy_path runs/mine \\
      --benchmark_command '{program} input.txt'
"""

from pathlib import Path

from absl import flags

from compiler_rl.cli import budget_options, options
from compiler_rl.library.evaluation import BENCHMARK_RUNS, evaluate
from compiler_rl.reports.scores import format_benchmark
from compiler_rl.storage import files


def define_flags(values: flags.FlagValues) -> None:
    options.define_corpora(values)
    options.define_policy(values, None, required=True)
    options.define_path(values, "json", "Also write the results to this file.", required=False)
    text = "A shell command to time on both builds, with {program} for the linked program."
    flags.DEFINE_string("benchmark_command", None, text, flag_values=values)
    text = "How often to run the benchmark on each build."
    flags.DEFINE_integer("benchmark_runs", BENCHMARK_RUNS, text, 2, flag_values=values)
    text = "A shell command that links {objects} into {program}. Default: clang++ with no flags."
    flags.DEFINE_string("benchmark_link", None, text, flag_values=values)
    budget_options.define(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    if values.json:
        files.check_replaceable(Path(values.json), "an earlier evaluation", _is_evaluation)
    result = evaluate(
        values.data_path,
        values.policy_path,
        benchmark_command=values.benchmark_command,
        benchmark_runs=values.benchmark_runs if values["benchmark_runs"].present else None,
        benchmark_link=values.benchmark_link,
        on_scores=lambda scored: print(scored.describe(), flush=True),
        **budget_options.limits(values),
        **options.common(values),
    )
    if result.benchmark:
        print(f"\n{format_benchmark(result.benchmark)}")
    if values.json:
        files.write_json(Path(values.json), result.as_json())
    result.check()


def _is_evaluation(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"programs"' in file.read(200)
