"""Holding a policy's scores to a budget."""

from collections.abc import Sequence

from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import InputError
from compiler_rl.problems.inlining import Inlining
from compiler_rl.problems.inlining.score import SizeScore
from compiler_rl.problems.problem import Problem, Score
from compiler_rl.scoring.budget import Budget, Footprint


def check(budget: Budget, problem: Problem, corpora: Sequence[Corpus]) -> None:
    """Raises `InputError` if `budget` cannot apply to these."""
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


def excesses(budget: Budget, score: Score) -> list[str]:
    if not (budget and isinstance(score, SizeScore)):
        return []
    if LINK in score.failures:  # The score then has the default's sizes, which may well fit.
        return ["The policy's build does not link, so it does not meet the budget."]
    return budget.excesses(
        Footprint(score.default_flash_bytes, score.default_ram_bytes),
        Footprint(score.policy_flash_bytes, score.policy_ram_bytes),
    )
