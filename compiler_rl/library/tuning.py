"""`compiler_rl.tune`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Unpack

from compiler_rl import configuration, progress
from compiler_rl.binary.inspection import NO_BOUND
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.credit.judge import MeasuredMove
from compiler_rl.errors import InputError
from compiler_rl.library import arguments, searching
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup, open_corpora
from compiler_rl.llvm import options as llvm_options
from compiler_rl.policy import objectives
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.inlining import Inlining, image, moves
from compiler_rl.problems.regalloc import objective
from compiler_rl.search.commands import PROGRAM
from compiler_rl.search.driver import Outcome
from compiler_rl.search.folder import claim
from compiler_rl.search.settings import Demands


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
    search: Outcome = dataclasses.field(repr=False)  # Internal.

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
    merging: bool = True,
    allocation: bool = True,
    check_command: str | None = None,
    moves_path: PathLike | None = None,
    seed: int = 0,
    **common: Unpack[Common],
) -> TuningResult:
    """Searches options, inlining and register allocation for one program, and stores the result.

    It resumes a search in `output_path`. It stops after `minutes` or `num_iterations`, and after 10
    minutes if neither is given. `policy` is the network that makes the first guess, or "default"
    for LLVM's heuristic; without it, a pretrained one does. Every move of inlining that it measures
    is added to the trace at `moves_path`.
    """
    setup, output = Setup.of(common), arguments.path("output_path", output_path)
    settings = searching.settings(
        minutes=minutes,
        num_iterations=num_iterations,
        max_frame_growth=max_frame_growth,
        max_stack_growth=max_stack_growth,
        options=options,
        merging=merging,
        allocation=allocation,
        check_command=check_command,
        seed=seed,
    )
    searching.check_problem(setup.problem)
    paths = arguments.paths("data_path", data_path)
    if len(paths) > 1:
        raise InputError("tune works on one program. Give --data_path once.")
    if setup.objective not in (None, objectives.SIZE, objectives.SPEED):
        raise InputError(f"tune has no objective {setup.objective}. Choose size or speed.")
    with configuration.isolated():
        setup.load_gin()
        (corpus,) = open_corpora(paths)
        _check_link(corpus, settings.demands)
        if is_for_speed := setup.objective == objectives.SPEED:
            if moves_path:
                raise InputError("--moves_path is for the objective size. Drop it.")
            _check_for_speed(corpus, settings.demands)
            settings = dataclasses.replace(settings, objective=objectives.SPEED)
        elif warning := image.stand_in_warning(corpus):
            progress.say(warning)
        problem = configuration.problem("inlining")
        with (
            setup.open_collector(problem, [corpus], check=not is_for_speed) as collector,
            claim(output) as folder,
            _recording(moves_path, corpus.name) as on_move,
        ):
            settings = dataclasses.replace(settings, on_move=on_move)
            found = searching.run([corpus], policy, folder, collector, settings)
    unit, is_lto = "instructions" if is_for_speed else "bytes", bool(corpus.link_stage)
    for_compile, for_link = llvm_options.stored_as_flags(found.settings, lto=is_lto)
    return TuningResult(
        path=output,
        program=corpus.name,
        default_cost=found.settings[f"default_{unit}"],
        tuned_cost=found.settings[f"tuned_{unit}"],
        iterations=found.iterations,
        compile_flags=for_compile,
        link_flags=for_link,
        link_needs_it=is_lto or bool(for_link),
        search=found,
    )


@contextlib.contextmanager
def _recording(
    given: PathLike | None, program: str
) -> Iterator[Callable[[MeasuredMove], object] | None]:
    """The moves are written at the end, also after Ctrl-C or a failure."""
    if given is None:
        yield None
        return
    from compiler_rl.traces import files  # Only this needs TensorFlow.

    path = arguments.path("moves_path", given)
    files.check_replaceable(path)
    episodes = [*files.read([path], Inlining.action.name)] if path.exists() else []
    if not all(each.sites for each in episodes):
        raise InputError(f"{path} is a trace, but not of moves. Choose another --moves_path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield lambda move: episodes.extend(filter(None, [moves.as_episode(move, program)]))
    finally:
        if episodes:
            files.write(path, episodes, Inlining.action)
        progress.say(f"{path} has {len(episodes):,} moves.")


def _check_link(corpus: Corpus, demands: Demands) -> None:
    is_bounded = demands.max_stack_growth not in (None, NO_BOUND)
    if (is_bounded or PROGRAM in (demands.check_command or "")) and image.stand_in_warning(corpus):
        raise InputError(
            f"{corpus.name} was extracted without its link, so there is no program for "
            "--check_command or --max_stack_growth. Give `extract_corpus` --link_command."
        )


def _check_for_speed(corpus: Corpus, demands: Demands) -> None:
    if demands.max_frame_growth is not None:
        raise InputError("--max_frame_growth is for the objective size. Drop it.")
    objective.named(objectives.SPEED).check(corpus)
