"""`compiler_rl.tune`, and the parts of it that `shrink` uses too."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from compiler_rl import configuration, progress
from compiler_rl.advisors import inliners, route
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.library import arguments, policies
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup, open_corpora
from compiler_rl.llvm import options as llvm_options
from compiler_rl.policy import locate, objectives, shipped
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.problems.inlining import image
from compiler_rl.problems.regalloc import objective
from compiler_rl.search import run, speed
from compiler_rl.search.check_command import PROGRAM
from compiler_rl.search.demands import Demands
from compiler_rl.search.folder import Folder, claim


@dataclasses.dataclass(frozen=True, kw_only=True)
class TuningResult:
    path: Path  # What COMPILER_RL_POLICY and the argument `policy` take.
    program: str
    default_cost: int  # Bytes of flash, or for speed the instructions executed under the profile.
    tuned_cost: int
    iterations: int
    # The plain flags that the result includes, which need nothing but clang.
    compile_flags: Sequence[str] = ()
    link_flags: Sequence[str] = ()
    link_needs_it: bool  # Whether the link must go through compiler-rl-cc too.
    search: run.Result | speed.Result = dataclasses.field(repr=False)  # Internal.

    @property
    def gain(self) -> float:
        """The share of the default's cost that the result saves."""
        return 1 - self.tuned_cost / self.default_cost if self.default_cost else 0.0


def tune(
    data_path: PathLike,
    output_path: PathLike,
    *,
    policy: PathLike | Policy | None = None,
    minutes: float | None = None,
    num_iterations: int | None = None,
    max_frame_growth: int | None = None,
    max_stack_growth: int | None = None,
    options: bool = True,
    allocation: bool = True,
    check_command: str | None = None,
    seed: int = 0,
    **common: Unpack[Common],
) -> TuningResult:
    """Searches options, inlining and register allocation for one program, and stores the result.

    It resumes a search in `output_path`. It stops after `minutes` or `num_iterations`, and after 10
    minutes if neither is given. `policy` is the network that decides where the result lists
    nothing, or "default" for LLVM's heuristic; without it, a pretrained one does.
    """
    setup, output = Setup.of(common), arguments.path("output_path", output_path)
    settings = search_settings(
        minutes=minutes,
        num_iterations=num_iterations,
        max_frame_growth=max_frame_growth,
        max_stack_growth=max_stack_growth,
        options=options,
        allocation=allocation,
        check_command=check_command,
        seed=seed,
    )
    check_problem(setup.problem)
    paths = arguments.paths("data_path", data_path)
    if len(paths) > 1:
        raise InputError("tune works on one program. Give --data_path once.")
    if setup.objective not in (None, objectives.SIZE, objectives.SPEED):
        raise InputError(f"tune has no objective {setup.objective}. Choose size or speed.")
    with configuration.isolated():
        setup.load_gin()
        (corpus,) = open_corpora(paths)
        _check_link(corpus, settings.demands)
        if setup.objective != objectives.SPEED:
            return _for_size(setup, corpus, policy, output, settings)
        bounds = {"max_frame_growth": max_frame_growth, "max_stack_growth": max_stack_growth}
        if given := [name for name, bound in bounds.items() if bound is not None]:
            raise InputError(f"--{given[0]} is for the objective size. Drop it.")
        return _for_speed(setup, corpus, output, settings)


def search_settings(
    *,
    minutes: float | None,
    num_iterations: int | None,
    max_frame_growth: int | None,
    max_stack_growth: int | None,
    options: bool,
    allocation: bool,
    check_command: str | None,
    seed: int,
) -> run.Settings:
    """The budget counts from now. A `max_stack_growth` of -1 sets no bound."""
    iterations = arguments.optional_whole("num_iterations", num_iterations, 0)
    minutes = arguments.minutes(minutes, iterations)
    frame = arguments.optional_whole("max_frame_growth", max_frame_growth, 0)
    stack = arguments.optional_whole("max_stack_growth", max_stack_growth, -1)
    if not isinstance(check_command, str | None):
        raise InputError(f"check_command is {check_command!r}. Give a shell command as one string.")
    return run.Settings(
        deadline=None if minutes is None else time.monotonic() + 60 * minutes,
        iterations=iterations,
        options=bool(options),
        allocation=bool(allocation),
        demands=Demands(frame, None if stack == -1 else stack, check_command),
        seed=arguments.whole("seed", seed, 0),
    )


def starting_policy(
    policy: PathLike | Policy | None, folder: Folder, collector: Collector
) -> PortablePolicy | None:
    """None stands for the heuristic. A refreshed result keeps the policy that it started from."""
    metadata = collector.problem.policy_metadata()
    has_plugin = collector.executor.plugin and not route.needs_channel(metadata)
    source = policy or (shipped.PRETRAINED_IR if has_plugin else shipped.PRETRAINED)
    stored = folder.load_policy()
    if isinstance(stored, NamedPolicy) and not policy:
        source, network = folder.path, stored.network
    else:
        network = None if source == locate.DEFAULT else policies.network(source, "inlining")
    if not has_plugin and inliners.needs_plugin(network, getattr(stored, "recipes", {})):
        name = "this policy" if source is network else source
        raise route.refusal(f"Tuning from {name}", collector.toolchain.clang)
    return network


def check_problem(name: str) -> None:
    if name != "inlining":
        raise InputError(
            f"The search covers inlining and allocation together, not {name} alone. Drop --problem."
        )


def _check_link(corpus: Corpus, demands: Demands) -> None:
    needs_link = PROGRAM in (demands.check_command or "") or demands.max_stack_growth is not None
    if needs_link and image.stand_in_warning(corpus):
        raise InputError(
            f"{corpus.name} was extracted without its link, so there is no program for "
            "--check_command or --max_stack_growth. Give `extract_corpus` --link_command."
        )


def _for_size(
    setup: Setup,
    corpus: Corpus,
    policy: PathLike | Policy | None,
    output: Path,
    settings: run.Settings,
) -> TuningResult:
    if warning := image.stand_in_warning(corpus):
        progress.say(warning)
    with (
        setup.open_collector(configuration.problem("inlining"), [corpus]) as collector,
        claim(output) as folder,
    ):
        network = starting_policy(policy, folder, collector)
        found = run.tune([corpus], network, folder, collector, settings)
    is_lto = bool(corpus.link and corpus.link.lto)
    for_compile, for_link = llvm_options.plain_flags(found.options, lto=is_lto)
    return TuningResult(
        path=output,
        program=corpus.name,
        default_cost=found.default_bytes,
        tuned_cost=found.tuned_bytes,
        iterations=found.iterations,
        compile_flags=for_compile,
        link_flags=for_link,
        link_needs_it=is_lto or bool(for_link),
        search=found,
    )


def _for_speed(setup: Setup, corpus: Corpus, output: Path, settings: run.Settings) -> TuningResult:
    objective.named(objectives.SPEED).check(corpus)
    problem = configuration.problem("inlining")
    with (
        setup.open_collector(problem, [corpus], check=False) as collector,
        claim(output) as folder,
    ):
        found = speed.tune([corpus], folder, collector, settings)
    return TuningResult(
        path=output,
        program=corpus.name,
        default_cost=found.default_instructions,
        tuned_cost=found.tuned_instructions,
        iterations=found.iterations,
        link_needs_it=bool(corpus.link_stage),
        search=found,
    )
