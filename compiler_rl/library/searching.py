"""What `tune` and `shrink` share: from their arguments and gin to a run of the search."""

import dataclasses
import statistics
import time
from collections.abc import Sequence

from compiler_rl import progress
from compiler_rl.advisors import inliners, route
from compiler_rl.advisors.plugin import features
from compiler_rl.binary.inspection import NO_BOUND
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.library import arguments, policies
from compiler_rl.library.arguments import PathLike
from compiler_rl.policy import locate, objectives, shipped
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.problems.inlining import Inlining
from compiler_rl.search import driver
from compiler_rl.search.folder import Folder
from compiler_rl.search.settings import Demands, Rules, Settings
from compiler_rl.search.verification import SourceBuild


def settings(
    *,
    minutes: float | None,
    num_iterations: int | None,
    max_frame_growth: int | None,
    max_stack_growth: int | None,
    options: bool,
    merging: bool,
    allocation: bool,
    check_command: str | None,
    seed: int,
) -> Settings:
    """The budget counts from now."""
    iterations = arguments.optional_whole("num_iterations", num_iterations, 0)
    minutes = arguments.minutes(minutes, iterations)
    if not isinstance(check_command, str | None):
        raise InputError(f"check_command is {check_command!r}. Give a shell command as one string.")
    return Settings(
        deadline=None if minutes is None else time.monotonic() + 60 * minutes,
        iterations=iterations,
        options=bool(options),
        merging=bool(merging),
        allocation=bool(allocation),
        demands=Demands(
            max_frame_growth=arguments.optional_whole("max_frame_growth", max_frame_growth, 0),
            max_stack_growth=arguments.optional_whole(
                "max_stack_growth", max_stack_growth, NO_BOUND
            ),
            check_command=check_command,
        ),
        seed=arguments.whole("seed", seed, 0),
    )


def check_problem(name: str) -> None:
    if name != "inlining":
        raise InputError(
            f"The search covers inlining and allocation together, not {name} alone. Drop --problem."
        )


def run(
    corpora: Sequence[Corpus],
    policy: PathLike | Policy | None,
    folder: Folder,
    collector: Collector,
    given: Settings,
    source: SourceBuild | None = None,
) -> driver.Outcome:
    """`collector` brings the workers, and gin's settings."""
    problem, network = collector.problem, None
    assert isinstance(problem, Inlining)
    if given.objective == objectives.SIZE:
        network = _starting_policy(policy, folder, collector)
    if network and network.models:
        network = _smallest_model(corpora, network, collector)
    rules = Rules(
        exclude=tuple(problem.exclude),
        skip_hot=problem.skip_hot,
        features=features.TRIAL if given.on_move and collector.has_plugin else problem.features,
        vocabulary=problem.vocabulary,
    )
    complete = dataclasses.replace(given, rules=rules, timeout=collector.timeout)
    return driver.search(corpora, network, folder, collector.executor, complete, source)


def _starting_policy(
    policy: PathLike | Policy | None, folder: Folder, collector: Collector
) -> PortablePolicy | None:
    """None stands for the heuristic. A refreshed result starts from itself."""
    has_plugin = collector.has_plugin
    source = policy or (shipped.PRETRAINED_IR if has_plugin else shipped.PRETRAINED)
    stored = folder.load_policy()
    if isinstance(stored, NamedPolicy) and not (policy or stored.metadata.get("plain")):
        source, network = folder.path, stored.network
    else:
        network = None if source == locate.DEFAULT else policies.network(source, "inlining")
    if not has_plugin and inliners.needs_plugin(network, getattr(stored, "recipes", {})):
        name = "this policy" if source is network else source
        raise route.refusal(f"Tuning from {name}", collector.toolchain.clang)
    return network


def _smallest_model(
    corpora: Sequence[Corpus], network: PortablePolicy, collector: Collector
) -> PortablePolicy:
    gains = {}
    for name in network.models:
        scores = [collector.problem.evaluate(c, network.select(name), collector) for c in corpora]
        gains[name] = statistics.fmean(score.gain for score in scores)
    best = max(gains, key=gains.__getitem__)
    listed = ", ".join(f"{name} saves {gain:z.2%}" for name, gain in gains.items())
    progress.say(f"Starting from the policy's model {best}: {listed}.")
    return network.select(best)
