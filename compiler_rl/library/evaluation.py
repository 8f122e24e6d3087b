"""`compiler_rl.evaluate`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from compiler_rl import configuration, progress
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.library import arguments, policies
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup, open_corpora, showing_progress
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.inlining import Inlining, image
from compiler_rl.problems.inlining.score import SizeScore
from compiler_rl.problems.problem import Problem, Score
from compiler_rl.reports import builds, depths, stack, table
from compiler_rl.reports.benchmark import Comparison, Output, compare
from compiler_rl.reports.budget import Budget, Footprint
from compiler_rl.storage import scratch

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
            table.format_scores(self.scores),
            stack.format_growth(self.scores),
            *(depths.format_changes(*each) for each in self.stack_depths.items()),
            self.benchmark.describe() if self.benchmark else "",
        ]
        return "\n\n".join(filter(None, parts))

    def as_json(self) -> dict[str, Any]:
        """What the command writes to --json."""
        result = table.scores_as_json(self.problem, self.scores)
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
    setup, limits = Setup.of(common), (max_flash, max_ram, max_growth)
    runs = arguments.optional_whole("benchmark_runs", benchmark_runs, 2)
    with configuration.isolated():
        setup.load_gin()
        problem, chosen = setup.problem_and_policy(policy)
        corpora = open_corpora(data_path)
        _check_benchmark(benchmark_command, runs, benchmark_link, corpora)
        budget = Budget.parse(*(None if each is None else str(each) for each in limits))
        _check_budget(budget, problem, corpora)
        with setup.open_collector(problem, corpora) as collector:
            result = _measure(corpora, chosen, collector, budget)
            if on_scores:
                on_scores(result)
            if not benchmark_command:
                return result
            timing = _benchmark(
                benchmark_command,
                runs or BENCHMARK_RUNS,
                benchmark_link,
                corpora[0],
                chosen,
                collector,
            )
    return dataclasses.replace(result, benchmark=timing)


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
        excesses=[f"{score.name}: {each}" for score in scores for each in _excesses(budget, score)],
    )


def _depths(score: Score, toolchain: Toolchain) -> depths.Comparison | None:
    if not (isinstance(score, SizeScore) and score.images):
        return None
    try:
        return depths.compare(toolchain, *score.images)
    except Error as error:
        progress.say(f"The stack depth of {score.name} is left out. {error}")
        return None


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


def _check_benchmark(
    command: str | None, runs: int | None, link: str | None, corpora: Sequence[Corpus]
) -> None:
    if command is None:
        if link is not None or runs is not None:
            raise InputError("--benchmark_link and --benchmark_runs need a --benchmark_command.")
        return
    if len(corpora) > 1:
        raise InputError("--benchmark_command runs one program. Give one --data_path.")
    if corpora[0].link_stage:
        raise InputError(
            f"--benchmark_command cannot link {corpora[0].path}, which is from an LTO build. "
            "Build it with and without compiler-rl-cc, and time those."
        )
    for flag, text, wanted in (
        ("benchmark_command", command, builds.PROGRAM),
        ("benchmark_link", link, builds.PROGRAM),
        ("benchmark_link", link, builds.OBJECTS),
    ):
        if not isinstance(text, str | None):
            raise InputError(f"{flag} is {text!r}. Give a shell command as one string.")
        if text is not None and wanted not in text:
            raise InputError(f"--{flag} does not mention {wanted}. Put that where the path goes.")


def _benchmark(
    command: str,
    runs: int,
    link: str | None,
    corpus: Corpus,
    policy: Policy | None,
    collector: Collector,
) -> Comparison:
    with scratch.directory() as folder:
        with showing_progress(collector, "Building", len(corpus.modules)) as watched:
            programs = builds.link_both(corpus, policy, watched, folder, link)
        with progress.bar("Benchmarking", runs, "pair") as bar:
            return compare(command, programs, runs, bar.update)
