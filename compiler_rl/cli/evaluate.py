"""Compares a policy with the default heuristic, program by program.

Example:
  compiler-rl evaluate --data_path corpus --policy_path runs/mine --json result.json
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.evaluate import table
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.problem import Score
from compiler_rl.storage import files


def define_flags(values: flags.FlagValues) -> None:
    options.define_corpora(values)
    options.define_policy(values, None, required=True)
    options.define_path(values, "json", "Also write the results to this file.", required=False)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    problem = options.load_problem(values)
    corpora = options.load_corpora(values)
    policy = locate.load(values.policy_path, problem.name)
    if values.json:
        files.check_replaceable(Path(values.json), "an earlier evaluation", _is_evaluation)
    with options.open_collector(values, problem, corpora) as collector:
        scores = score_all(corpora, policy, collector)
    print(table.format_scores(scores))
    if values.json:
        files.write_json(Path(values.json), table.scores_as_json(problem.name, scores))


def score_all(
    corpora: Sequence[Corpus], policy: Policy | None, collector: Collector
) -> list[Score]:
    """Scores each program, showing progress and failures."""
    total = sum(len(corpus.modules) for corpus in corpora)
    with options.showing_progress(collector, "Evaluating", total) as watched:
        scores = [collector.problem.evaluate(corpus, policy, watched) for corpus in corpora]
    for score in scores:
        for module, cause in score.failures.items():
            progress.say(f"{score.name}/{module} failed and gains nothing: {cause}")
    return scores


def _is_evaluation(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'"programs"' in file.read(200)
