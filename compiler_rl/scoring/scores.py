"""Scoring a policy on each program, and the scores as JSON."""

from collections.abc import Sequence
from typing import Any

from compiler_rl import progress
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.watching import showing_progress
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.problem import Score


def score_all(
    corpora: Sequence[Corpus], policy: Policy | None, collector: Collector
) -> list[Score]:
    """Scores each program, showing progress and failures."""
    total = sum(name != LINK for corpus in corpora for name in corpus.modules)
    with showing_progress(collector, "Evaluating", total) as watched:
        scores = [collector.problem.evaluate(corpus, policy, watched) for corpus in corpora]
    for score in scores:
        for module, cause in score.failures.items():
            progress.say(f"{score.name}/{module} failed and gains nothing: {cause}")
    return scores


def scores_as_json(problem: str, scores: Sequence[Score]) -> dict[str, Any]:
    return {"format_version": 1, "problem": problem, "programs": [s.as_json() for s in scores]}
