"""`compiler_rl.evaluate`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from compiler_rl import configuration, progress
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error
from compiler_rl.library import arguments, policies
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup, open_corpora
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.inlining import Inlining, image
from compiler_rl.problems.inlining.score import SizeScore
from compiler_rl.problems.problem import Score
from compiler_rl.reports import depths
from compiler_rl.reports.scores import format_benchmark, format_growth, format_scores
from compiler_rl.scoring import benchmark, limits
from compiler_rl.scoring.benchmark import Comparison, Output
from compiler_rl.scoring.budget import Budget
from compiler_rl.scoring.scores import score_all, scores_as_json

BENCHMARK_RUNS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation:
    problem: str
    scores: list[Score]  # One per corpus, in their order.
    stack_depths: dict[str, depths.Comparison]  # By program, for those with their own link.
    excesses: list[str]  # A sentence for each limit of the budget that a program is past.
    benchmark: Comparison | None = None

    @property
    def gains(self) -> dict[str, float]:
        """By program, the share of the default's cost that the policy saves."""
        return {score.name: score.gain for score in self.scores}

    def check(self) -> None:
        """Raises `Error` if the policy's build prints other output, or is over the budget."""
        if self.benchmark and self.benchmark.output == Output.DIFFERS:
            raise Error(
                "The policy's build prints other output than the default build. Do not use it."
            )
        if self.excesses:
            raise Error("\n".join(self.excesses))

    def describe(self) -> str:
        """The tables that the command prints."""
        parts = [
            format_scores(self.scores),
            format_growth(self.scores),
            *(depths.format_changes(*each) for each in self.stack_depths.items()),
            format_benchmark(self.benchmark) if self.benchmark else "",
        ]
        return "\n\n".join(filter(None, parts))

    def as_json(self) -> dict[str, Any]:
        """What the command writes to --json."""
        result = scores_as_json(self.problem, self.scores)
        for score, program in zip(self.scores, result["programs"], strict=True):
            if changes := self.stack_depths.get(score.name):
                program |= changes.as_json("default", "policy")
        if self.benchmark:
            result["programs"][0]["benchmark"] = self.benchmark.as_json()
        return result


def evaluate(
    data_path: PathLike | Sequence[PathLike],
    policy: policies.Source,
    *,
    max_flash: int | str | None = None,
    max_ram: int | str | None = None,
    max_growth: int | str | None = None,
    benchmark_command: str | None = None,
    benchmark_runs: int | None = None,
    benchmark_link: str | None = None,
    on_scores: Callable[[Evaluation], object] | None = None,
    **common: Unpack[Common],
) -> Evaluation:
    """Compares `policy` with the default heuristic, program by program.

    `policy` is a path or a shipped name, a loaded policy, or a function from a dict of named
    features to an action. The limits are bytes, or as in "64K" and, for growth, "0.5%".

    `benchmark_command` is timed `benchmark_runs` times, by default 10, on both builds. That can
    take long or fail, so `on_scores` gets the rest of the result before it starts.
    """
    setup, amounts = Setup.of(common), (max_flash, max_ram, max_growth)
    runs = arguments.optional_whole("benchmark_runs", benchmark_runs, 2)
    with configuration.isolated():
        setup.load_gin()
        problem, chosen = setup.problem_and_policy(policy)
        corpora = open_corpora(data_path)
        benchmark.check(benchmark_command, runs, benchmark_link, corpora)
        budget = Budget.parse(*(None if each is None else str(each) for each in amounts))
        limits.check(budget, problem, corpora)
        with setup.open_collector(problem, corpora) as collector:
            result = _measure(corpora, chosen, collector, budget)
            if on_scores:
                on_scores(result)
            if not benchmark_command:
                return result
            timing = benchmark.build_and_compare(
                benchmark_command,
                runs or BENCHMARK_RUNS,
                benchmark_link,
                corpora[0],
                chosen,
                collector,
            )
    return dataclasses.replace(result, benchmark=timing)


def _measure(
    corpora: Sequence[Corpus], policy: Policy | None, collector: Collector, budget: Budget
) -> Evaluation:
    scores = score_all(corpora, policy, collector)
    for corpus in corpora if isinstance(collector.problem, Inlining) else ():
        if warning := image.stand_in_warning(corpus):
            progress.say(warning)
    stacks = {score.name: _depths(score, collector.toolchain) for score in scores}
    return Evaluation(
        problem=collector.problem.name,
        scores=scores,
        stack_depths={name: changes for name, changes in stacks.items() if changes},
        excesses=[
            f"{score.name}: {each}" for score in scores for each in limits.excesses(budget, score)
        ],
    )


def _depths(score: Score, toolchain: Toolchain) -> depths.Comparison | None:
    if not (isinstance(score, SizeScore) and score.images):
        return None
    try:
        return depths.compare(toolchain, *score.images)
    except Error as error:
        progress.say(f"The stack depth of {score.name} is left out. {error}")
        return None
