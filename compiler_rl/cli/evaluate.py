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
from compiler_rl.cli import budget_options, options
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.evaluate import benchmark, builds, depths, stack, table
from compiler_rl.evaluate.budget import Budget, Footprint
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.inlining import Inlining, image
from compiler_rl.problems.inlining.score import SizeScore
from compiler_rl.problems.problem import Problem, Score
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
    budget_options.define(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    problem = options.load_problem(values)
    corpora = options.load_corpora(values)
    policy = locate.load(values.policy_path, problem.name)
    if values.json:
        files.check_replaceable(Path(values.json), "an earlier evaluation", _is_evaluation)
    _check_benchmark_flags(values, corpora)
    budget = budget_options.load(values)
    _check_budget(budget, problem, corpora)
    timing = None
    with options.open_collector(values, problem, corpora) as collector:
        scores = score_all(corpora, policy, collector)
        print(table.format_scores(scores), flush=True)
        for corpus in corpora if isinstance(problem, Inlining) else ():
            if warning := image.stand_in_warning(corpus):
                progress.say(warning)
        if frames := stack.format_growth(scores):
            print(f"\n{frames}", flush=True)
        stacks = [_show_depths(score, collector.toolchain) for score in scores]
        if values.benchmark_command:
            timing = _benchmark(values, corpora[0], policy, collector)
    result = table.scores_as_json(problem.name, scores)
    for program, changes in zip(result["programs"], stacks, strict=True):
        if changes:
            program["stack_depths"] = [each.as_json("default", "policy") for each in changes]
    if timing:
        print(f"\n{timing.describe()}")
        result["programs"][0]["benchmark"] = timing.as_json()
    if values.json:
        files.write_json(Path(values.json), result)
    if timing and timing.output == benchmark.Output.DIFFERS:
        raise Error("The policy's build prints other output than the default build. Do not use it.")
    if excesses := [f"{s.name}: {each}" for s in scores for each in _excesses(budget, s)]:
        raise Error("\n".join(excesses))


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


def _show_depths(score: Score, toolchain: Toolchain) -> list[depths.Change]:
    if not (isinstance(score, SizeScore) and score.images):
        return []
    try:
        changes = depths.compare(toolchain, *score.images)
    except Error as error:
        progress.say(f"The stack depth of {score.name} is left out. {error}")
        return []
    if text := depths.format_changes(score.name, changes):
        print(f"\n{text}", flush=True)
    return changes


def _check_budget(budget: Budget, problem: Problem, corpora: Sequence[Corpus]) -> None:
    if budget and not isinstance(problem, Inlining):
        raise InputError(
            f"--max_flash, --max_ram and --max_growth are for sizes, which {problem.name} does not "
            "measure. Build both ways and give them to `compiler-rl diff`."
        )
    for corpus in corpora if budget else ():
        if not (corpus.link and corpus.link.is_users):
            raise InputError(
                f"{corpus.path} was extracted without its link, so its sizes are not those of your "
                "image and no budget applies to them. Give `extract_corpus` --link_command."
            )


def _excesses(budget: Budget, score: Score) -> list[str]:
    if not (budget and isinstance(score, SizeScore)):
        return []
    if LINK in score.failures:  # The score then has the default's sizes, which may well fit.
        return ["The policy's build does not link, so it does not meet the budget."]
    return budget.excesses(
        Footprint(score.default_flash_bytes, score.default_ram_bytes),
        Footprint(score.policy_flash_bytes, score.policy_ram_bytes),
    )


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
