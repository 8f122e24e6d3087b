"""Ranks features by how many bits each, taken alone, tells about a policy's decisions.

If --policy_path is a run's folder, the ranking also goes into its explanation.json and its report.

With --function, it says instead what was inlined into that function, who decided, and what it cost.
The output of `shrink` needs no --data_path for that.

Example:
  compiler-rl explain --data_path corpus --policy_path runs/mine
  compiler-rl explain --policy_path tuned --function motor::step
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options
from compiler_rl.collect.collector import Collector, Request, check_most_succeeded
from compiler_rl.collect.task import derive_seed
from compiler_rl.collect.watching import showing_progress
from compiler_rl.corpus.corpus import DESCRIPTION
from compiler_rl.errors import InputError
from compiler_rl.library.setup import open_corpora
from compiler_rl.policy import locate, shipped
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.problems.problem import no_decisions
from compiler_rl.reports import inlined, report, table
from compiler_rl.search.folder import Folder

_MOST_MODULES = 200


def define_flags(values: flags.FlagValues) -> None:
    options.define_corpora(values, required=False)
    text = "A function to explain: its symbol, or its C++ name."
    flags.DEFINE_string("function", None, text, flag_values=values)
    options.define_policy(values, None, required=True)
    options.define_seed(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    policy = locate.load(values.policy_path, values.problem)
    if not values.data_path:
        stored = Folder(Path(values.policy_path)).corpora.glob(f"*/{DESCRIPTION}")
        values["data_path"].value = sorted(str(path.parent) for path in stored)
    if not values.data_path:
        raise InputError("Give --data_path, or the output of `shrink` as --policy_path.")
    if values.function:
        _explain_function(values, policy)
        return

    # Late, so that help is quick, but before gin reads the estimator's settings.
    from compiler_rl.training import explanation
    from compiler_rl.training.imitation import cloning
    from compiler_rl.training.settings import Settings

    setup = options.setup(values)
    setup.load_gin()
    problem, _ = setup.problem_and_policy(values.policy_path)
    settings = Settings.from_gin()
    corpora = open_corpora(values.data_path)
    folder = Path(values.policy_path)
    named = values.policy_path in (locate.DEFAULT, shipped.PRETRAINED_SIZE, *shipped.NAMES)
    is_run = not named and (folder / "run.json").is_file()
    if is_run:
        explanation.check_replaceable(folder / explanation.FILE_NAME)
    requests = [Request(c, name, [Play(policy=policy)]) for c in corpora for name in c.modules]
    order = sorted(range(len(requests)), key=lambda index: derive_seed(values.seed, index))
    requests = [requests[index] for index in order[:_MOST_MODULES]]
    with (
        setup.open_collector(problem, corpora) as collector,
        showing_progress(collector, "Collecting", len(requests)) as watched,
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


def _explain_function(values: flags.FlagValues, policy: Policy | None) -> None:
    setup = options.setup(values)
    setup.load_gin()
    problem, _ = setup.problem_and_policy(values.policy_path)
    if problem.name != "inlining":
        raise InputError("--function explains inlining. Drop --problem.")
    corpora, texts, refusals = open_corpora(values.data_path), [], []
    with setup.open_collector(problem, corpora) as collector:
        for corpus in corpora:
            try:
                text = inlined.describe(values.function, corpus, policy, collector)
                texts.append(f"In {corpus.name}, {text}" if len(corpora) > 1 else text)
            except InputError as error:
                refusals.append(error)
    if not texts:
        raise refusals[0]
    print("\n\n".join(texts))


def _collect(collector: Collector, requests: Sequence[Request]) -> Iterator[Episode]:
    failures = []
    for result in collector.stream(requests):
        if result.failure:
            progress.say(f"{result.label} failed and is skipped: {result.failure}")
            failures.append(result.failure)
        for rollout in result.rollouts:
            yield from rollout.episodes
    check_most_succeeded("the corpus", len(requests), failures)
