"""`compiler_rl.collect_traces`."""

import dataclasses
import numbers
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from compiler_rl import configuration, progress
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.collect.task import derive_seed
from compiler_rl.collect.watching import showing_progress
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.library import arguments, policies
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup, open_corpora
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Episode, Play


@dataclasses.dataclass(frozen=True)
class TracedModule:
    name: str  # As program/module.
    episodes: int = 0  # These two count what `key_filter` drops too.
    decisions: int = 0
    default_cost: float | None = None
    policy_cost: float | None = None
    failure: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Traces:
    path: Path
    episodes: int  # In the file.
    modules: list[TracedModule]


def collect_traces(
    data_path: PathLike | Sequence[PathLike],
    output_path: PathLike,
    *,
    policy: policies.Source = locate.DEFAULT,
    sampling_rate: float = 1.0,
    module_filter: str | None = None,
    key_filter: str | None = None,
    seed: int = 0,
    **common: Unpack[Common],
) -> Traces:
    """Records decisions as a TFRecord of SequenceExamples, one per episode.

    A network samples its actions, and rewards are measured against the default heuristic.
    `sampling_rate` is the share of the modules to use. The filters are regular expressions, for a
    module's name and for the name of an episode's function, or else its module.
    """
    setup, seed = Setup.of(common), arguments.whole("seed", seed, 0)
    output, keys = arguments.path("output_path", output_path), _pattern("key_filter", key_filter)
    with configuration.isolated():
        setup.load_gin()
        problem, chosen = setup.problem_and_policy(policy)
        corpora = open_corpora(data_path)
        modules = _choose(corpora, _pattern("module_filter", module_filter), sampling_rate, seed)

        from compiler_rl.traces import files  # Only now, so that mistakes need no TensorFlow.

        traced: list[TracedModule] = []
        with (
            setup.open_collector(problem, corpora) as collector,
            showing_progress(collector, "Collecting", len(modules)) as watched,
        ):
            episodes = _collect(corpora, modules, chosen, watched, seed, traced)
            kept = (each for each in episodes if keys.search(each.context or each.module))
            count = files.write(output, kept, problem.action)
    return Traces(path=output, episodes=count, modules=traced)


def _collect(
    corpora: Sequence[Corpus],
    modules: Sequence[tuple[Corpus, str]],
    policy: Policy | None,
    collector: Collector,
    seed: int,
    traced: list[TracedModule],
) -> Iterator[Episode]:
    """Adds each module to `traced` as it finishes."""

    def plays(name: str) -> list[Play]:
        own_seed = derive_seed(seed, name) if policy else None
        return [
            Play(record=collector.problem.teacher_is_default),
            Play(policy=policy, seed=own_seed),
        ]

    reward = collector.problem.reward(corpora, collector)
    for result in collector.stream(Request(*each, plays(each[1])) for each in modules):
        if result.failure:
            progress.say(f"{result.label} failed and is skipped: {result.failure}")
            traced.append(TracedModule(result.label, failure=result.failure))
            continue
        episodes = [each for each in reward.assign(result) if each.rollout]
        before, after = (rollout.cost for rollout in result.rollouts)
        decisions = sum(map(len, episodes))
        traced.append(TracedModule(result.label, len(episodes), decisions, before, after))
        yield from episodes
    failures = [each.failure for each in traced if each.failure]
    check_most_succeeded("the corpus", len(modules), failures)


def _choose(
    corpora: Sequence[Corpus], names: re.Pattern[str], rate: float, seed: int
) -> list[tuple[Corpus, str]]:
    if not isinstance(rate, numbers.Real) or not 0 <= rate <= 1:
        raise InputError(f"sampling_rate is {rate!r}. Make it a number from 0 to 1.")
    modules = [(c, name) for c in corpora for name in c.modules if names.search(name)]
    if not modules or not rate:
        raise InputError("No module is left to compile. Widen --module_filter or --sampling_rate.")
    ranked = sorted(range(len(modules)), key=lambda index: derive_seed(seed, index))
    count = max(round(rate * len(modules)), 1)
    return [modules[index] for index in sorted(ranked[:count])]


def _pattern(name: str, text: str | None) -> re.Pattern[str]:
    try:
        return re.compile(text or "")
    except (re.error, TypeError) as error:
        raise InputError(f"--{name} is not a regular expression: {error}. Correct it.") from None
