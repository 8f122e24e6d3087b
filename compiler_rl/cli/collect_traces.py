"""Records decisions as a TFRecord of SequenceExamples, one per episode.

Without --policy_path these are the default heuristic's. A policy samples its actions, and its
rewards are measured against the default.

Example:
  compiler-rl collect_traces --data_path corpus --output_path default.tfrecord
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.collect.task import derive_seed
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Episode, Play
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
    problem = options.load_problem(values)
    corpora = options.load_corpora(values)
    policy = locate.load(values.policy_path, problem.name)
    keys = _pattern(values, "key_filter")
    modules = _choose_modules(corpora, values)
    table = Path(values.output_performance_path) if values.output_performance_path else None
    if table:
        files.check_replaceable(table, "a performance table", _is_table)

    from compiler_rl.traces import files as trace_files  # Late, so that help is quick.

    rows: list[Sequence[object]] = []
    with (
        options.open_collector(values, problem, corpora) as collector,
        options.showing_progress(collector, "Collecting", len(modules)) as watched,
    ):
        episodes = _collect(corpora, modules, policy, watched, values.seed, rows)
        kept = (each for each in episodes if keys.search(each.context or each.module))
        count = trace_files.write(Path(values.output_path), kept, problem.action)
    if table:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([_COLUMNS, *rows])
        files.write_text(table, text.getvalue())
    print(f"{values.output_path}: {count} episodes from {len(modules)} modules")


def _collect(
    corpora: Sequence[Corpus],
    modules: Sequence[tuple[Corpus, str]],
    policy: Policy | None,
    collector: Collector,
    seed: int,
    rows: list[Sequence[object]],
) -> Iterator[Episode]:
    def plays(name: str) -> list[Play]:
        own_seed = derive_seed(seed, name) if policy else None
        return [Play(record=False), Play(policy=policy, seed=own_seed)]

    reward, failures = collector.problem.reward(corpora, collector), []
    for result in collector.stream(Request(*each, plays(each[1])) for each in modules):
        if result.failure:
            progress.say(f"{result.label} failed and is skipped: {result.failure}")
            failures.append(result.failure)
            rows.append((result.label, 0, 0, "", "", result.failure.splitlines()[0]))
            continue
        episodes = reward.assign(result)
        costs = (rollout.cost for rollout in result.rollouts)
        rows.append((result.label, len(episodes), sum(map(len, episodes)), *costs, ""))
        yield from episodes
    check_most_succeeded("the corpus", len(modules), failures)


def _choose_modules(
    corpora: Sequence[Corpus], values: flags.FlagValues
) -> list[tuple[Corpus, str]]:
    names = _pattern(values, "module_filter")
    modules = [(c, name) for c in corpora for name in c.modules if names.search(name)]
    if not modules or not values.sampling_rate:
        raise InputError("No module is left to compile. Widen --module_filter or --sampling_rate.")
    ranked = sorted(range(len(modules)), key=lambda index: derive_seed(values.seed, index))
    count = max(round(values.sampling_rate * len(modules)), 1)
    return [modules[index] for index in sorted(ranked[:count])]


def _pattern(values: flags.FlagValues, name: str) -> re.Pattern[str]:
    try:
        return re.compile(values[name].value or "")
    except re.error as error:
        raise InputError(f"--{name} is not a regular expression: {error}. Correct it.") from None


def _is_table(path: Path) -> bool:
    return path.is_file() and files.read_text(path).startswith(",".join(_COLUMNS))
