"""Ranks features by how many bits each, taken alone, tells about a policy's decisions.

If --policy_path is a run's folder, the ranking also goes into its explanation.json and its report.

Example:
  compiler-rl explain --data_path corpus --policy_path runs/mine
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.collect.task import derive_seed
from compiler_rl.evaluate import report, table
from compiler_rl.policy import locate, shipped
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.problems.problem import no_decisions

_MOST_MODULES = 200


def define_flags(values: flags.FlagValues) -> None:
    options.define_corpora(values)
    options.define_policy(values, None, required=True)
    options.define_seed(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    policy = locate.load(values.policy_path, values.problem)

    # Late, so that help is quick, but before gin reads the estimator's settings.
    from compiler_rl.training import explanation
    from compiler_rl.training.imitation import cloning
    from compiler_rl.training.settings import Settings

    problem = options.load_problem(values)
    settings = Settings.from_gin()
    corpora = options.load_corpora(values)
    folder = Path(values.policy_path)
    named = values.policy_path in (locate.DEFAULT, *shipped.NAMES)
    is_run = not named and (folder / "run.json").is_file()
    if is_run:
        explanation.check_replaceable(folder / explanation.FILE_NAME)
    requests = [Request(c, name, [Play(policy=policy)]) for c in corpora for name in c.modules]
    order = sorted(range(len(requests)), key=lambda index: derive_seed(values.seed, index))
    requests = [requests[index] for index in order[:_MOST_MODULES]]
    with (
        options.open_collector(values, problem, corpora) as collector,
        options.showing_progress(collector, "Collecting", len(requests)) as watched,
    ):
        episodes = cloning.bounded_sample(
            _collect(watched, requests), values.seed, settings.cloning
        )
    if not episodes:
        raise no_decisions(problem)
    ranking, total = explanation.rank(problem.action, episodes, values.seed, settings)
    rows = [{"feature": name, "bits": f"{bits:.3f}"} for name, bits in ranking.items()]
    print(table.format_rows(rows))
    count = sum(map(len, episodes))
    print(f"From {count:,} decisions. A feature that settled them would have {total:.3f} bits.")
    if is_run:
        explanation.write(folder / explanation.FILE_NAME, ranking)
        print(f"Report: {report.write(folder)}")


def _collect(collector: Collector, requests: Sequence[Request]) -> Iterator[Episode]:
    failures = []
    for result in collector.stream(requests):
        if result.failure:
            progress.say(f"{result.label} failed and is skipped: {result.failure}")
            failures.append(result.failure)
        for rollout in result.rollouts:
            yield from rollout.episodes
    check_most_succeeded("the corpus", len(requests), failures)
