"""Compares a policy with the default heuristic, program by program.

Example:
  compiler-rl evaluate --data_path corpus --policy_path runs/mine --json result.json

With --benchmark_command, it also links the program both ways and times the two builds:
  compiler-rl evaluate --problem regalloc_eviction --data_path corpus --policy_path runs/mine \\
      --benchmark_command '{program} input.txt'
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.evaluate import benchmark, builds, stack, table
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.inlining import Inlining, image
from compiler_rl.problems.problem import Score
from compiler_rl.storage import files, scratch


def define_flags(values: flags.FlagValues) -> None:
    options.define_corpora(values)
    options.define_policy(values, None, required=True)
    options.define_path(values, "json", "Also write the results to this file.", required=False)
    text = "A shell command to time on both builds, with {program} for the linked program."
    flags.DEFINE_string("benchmark_command", None, text, flag_values=values)
    text = "How often to run the benchmark on each build."
    flags.DEFINE_integer("benchmark_runs", 10, text, 2, flag_values=values)
    text = "A shell command that links {objects} into {program}. Default: clang++ with no flags."
    flags.DEFINE_string("benchmark_link", None, text, flag_values=values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    problem = options.load_problem(values)
    corpora = options.load_corpora(values)
    policy = locate.load(values.policy_path, problem.name)
    if values.json:
        files.check_replaceable(Path(values.json), "an earlier evaluation", _is_evaluation)
    _check_benchmark_flags(values, corpora)
    timing = None
    with options.open_collector(values, problem, corpora) as collector:
        scores = score_all(corpora, policy, collector)
        print(table.format_scores(scores), flush=True)
        for corpus in corpora if isinstance(problem, Inlining) else ():
            if warning := image.stand_in_warning(corpus):
                progress.say(warning)
        if frames := stack.format_growth(scores):
            print(f"\n{frames}", flush=True)
        if values.benchmark_command:
            timing = _benchmark(values, corpora[0], policy, collector)
    result = table.scores_as_json(problem.name, scores)
    if timing:
        print(f"\n{timing.describe()}")
        result["programs"][0]["benchmark"] = timing.as_json()
    if values.json:
        files.write_json(Path(values.json), result)
    if timing and timing.output == benchmark.Output.DIFFERS:
        raise Error("The policy's build prints other output than the default build. Do not use it.")


def score_all(
    corpora: Sequence[Corpus], policy: Policy | None, collector: Collector
) -> list[Score]:
    """Scores each program, showing progress and failures."""
    total = sum(name != LINK for corpus in corpora for name in corpus.modules)
    with options.showing_progress(collector, "Evaluating", total) as watched:
        scores = [collector.problem.evaluate(corpus, policy, watched) for corpus in corpora]
    for score in scores:
        for module, cause in score.failures.items():
            progress.say(f"{score.name}/{module} failed and gains nothing: {cause}")
    return scores


def _check_benchmark_flags(values: flags.FlagValues, corpora: Sequence[Corpus]) -> None:
    if values.benchmark_command is None:
        if values["benchmark_link"].present or values["benchmark_runs"].present:
            raise InputError("--benchmark_link and --benchmark_runs need a --benchmark_command.")
        return
    if len(corpora) > 1:
        raise InputError("--benchmark_command runs one program. Give one --data_path.")
    if corpora[0].link_stage:
        raise InputError(
            f"--benchmark_command cannot link {corpora[0].path}, which is from an LTO build. "
            "Build it with and without compiler-rl-cc, and time those."
        )
    for flag, wanted in (
        ("benchmark_command", builds.PROGRAM),
        ("benchmark_link", builds.PROGRAM),
        ("benchmark_link", builds.OBJECTS),
    ):
        command = values[flag].value
        if command is not None and wanted not in command:
            raise InputError(f"--{flag} does not mention {wanted}. Put that where the path goes.")


def _benchmark(
    values: flags.FlagValues, corpus: Corpus, policy: Policy | None, collector: Collector
) -> benchmark.Comparison:
    with scratch.directory() as folder:
        with options.showing_progress(collector, "Building", len(corpus.modules)) as watched:
            programs = builds.link_both(corpus, policy, watched, folder, values.benchmark_link)
        with progress.bar("Benchmarking", values.benchmark_runs, "pair") as bar:
            return benchmark.compare(
                values.benchmark_command, programs, values.benchmark_runs, bar.update
            )


def _is_evaluation(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"programs"' in file.read(200)
