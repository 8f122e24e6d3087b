"""`compiler_rl.shrink`."""

import dataclasses
import functools
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

from compiler_rl import configuration, progress
from compiler_rl.advisors import route
from compiler_rl.advisors.plugin import library
from compiler_rl.builds import advice, baseline, builds, corpora, namesakes, use
from compiler_rl.builds.advice import Advice
from compiler_rl.builds.from_gcc import Translation
from compiler_rl.builds.real import RealBuild
from compiler_rl.builds.target import Target
from compiler_rl.errors import Error, InputError
from compiler_rl.library import arguments, searching
from compiler_rl.library.arguments import PathLike
from compiler_rl.library.setup import Common, Setup
from compiler_rl.llvm import lld
from compiler_rl.llvm import toolchain as toolchains
from compiler_rl.llvm.toolchain import Toolchain, identify
from compiler_rl.policy import decisions, objectives
from compiler_rl.policy.interface import Policy
from compiler_rl.reports import summary, tuned_page
from compiler_rl.reports.summary import Summary
from compiler_rl.scoring import budget
from compiler_rl.scoring.budget import Sizes
from compiler_rl.search.commands import PROGRAM
from compiler_rl.search.driver import Outcome
from compiler_rl.search.folder import GCC, claim
from compiler_rl.search.settings import Settings
from compiler_rl.storage import scratch

_ADVICE_SHARE = 0.2  # Of the time, for measuring plain flags.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShrinkResult:
    path: Path  # What COMPILER_RL_POLICY and the argument `policy` take.
    default_bytes: int  # Of flash, in all targets together.
    tuned_bytes: int
    checked: Sequence[str]  # What the images were held to.
    advice: Mapping[str, Sequence[Advice]]  # By target, the ordinary flags that it lacks.
    cmake_setting: str  # The argument of cmake that applies the result.
    report: Path
    summary: Summary = dataclasses.field(repr=False)  # Internal, as is the next.
    search: Outcome = dataclasses.field(repr=False)

    @property
    def gain(self) -> float:
        return 1 - self.tuned_bytes / self.default_bytes if self.default_bytes else 0.0

    @property
    def missing(self) -> Mapping[str, int]:
        """By each region or budget that the image does not fit, the bytes that it lacks."""
        return dict(self.search.settings.get("missing", {}))

    def describe(self) -> str:
        """Flash, RAM and stack depth before and after, as the command prints them."""
        return summary.describe(self.summary, has_fit=self.search.has_fit)

    def check(self) -> None:
        """Raises `Error` if the image does not fit."""
        if self.missing:
            what, size = max(self.missing.items(), key=lambda pair: pair[1])
            remedies = " ".join(advice.closing(size, each) for each in self.advice.values())
            raise Error(f"The image is still {size:,} bytes too large for {what}. {remedies}")


def shrink(
    output_path: PathLike,
    *,
    build_dir: PathLike | None = None,
    command: Sequence[str] = (),
    target: str | Sequence[str] = (),
    policy: PathLike | Policy | None = None,
    from_gcc: bool = False,
    keep: str | Sequence[str] | None = None,
    max_flash: int | str | None = None,
    max_region: Sizes = (),
    speed_command: str | None = None,
    max_slowdown: str | None = None,
    minutes: float | None = None,
    num_iterations: int | None = None,
    max_frame_growth: int | None = None,
    max_stack_growth: int | None = None,
    options: bool = True,
    merging: bool = True,
    allocation: bool = True,
    check_command: str | None = None,
    seed: int = 0,
    on_advice: Callable[[str, Sequence[Advice]], object] = lambda name, found: None,
    **common: Unpack[Common],
) -> ShrinkResult:
    """Makes the programs of a CMake or Meson `build_dir`, or of a build `command`, smaller.

    The result is stored once it has been built from your sources and checked. `on_advice` hears of
    each target's missing flags before the search begins. Without `keep`, what an earlier
    result kept stays kept. The other arguments are those of the command.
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
    if setup.objective not in (None, objectives.SIZE):
        raise InputError("shrink is for size. Use `compiler-rl tune --objective speed` instead.")
    settings = _with_limits(settings, max_flash, max_region, speed_command, max_slowdown)
    workers, find = arguments.workers(setup.num_workers), target_finder(build_dir, command)
    with configuration.isolated():
        setup.load_gin()
        problem = configuration.problem("inlining")
        with claim(output) as folder, scratch.directory() as temporary:
            earlier = getattr(folder.load_policy(), "metadata", {}).get("keep", ())
            kept = tuple(filter(None, arguments.strings("keep", earlier if keep is None else keep)))
            clang = os.fspath(setup.clang_path or "")
            translation = Translation(toolchains.find(clang), workers, kept) if from_gcc else None
            targets = find(arguments.strings("target", target), translation)
            programs = corpora.extract(targets, folder.corpora, workers)
            start = time.monotonic()
            _set_up_plugin(targets, setup.toolchain(programs))
            settings = dataclasses.replace(
                settings,
                # Compiling the plugin would use up a short budget.
                deadline=settings.deadline and settings.deadline + time.monotonic() - start,
                scope=namesakes.settings(targets, programs, folder.path),
                sources=corpora.sources(programs, targets),
                demands=dataclasses.replace(settings.demands, keep=kept),
                linker_options=all(lld.is_elf_lld(each.link.linker) for each in targets),
            )
            with setup.open_collector(problem, programs) as collector:
                toolchain, missing = collector.toolchain, {}
                for number, (program, each) in enumerate(zip(programs, targets, strict=True)):
                    baseline.keep_gccs(each, program, toolchain, folder.image(GCC, number))
                    left = settings.deadline - time.monotonic() if settings.deadline else math.inf
                    seconds = _ADVICE_SHARE * left / len(targets)
                    missing[each.name] = advice.missing_flags(
                        program, toolchain, workers, each, seconds
                    )
                    on_advice(each.name, missing[each.name])
                source = RealBuild(targets, programs, toolchain, workers, temporary)
                try:
                    outcome = searching.run(programs, policy, folder, collector, settings, source)
                finally:  # Ctrl-C stores a result too.
                    if (folder.path / decisions.FILE_NAME).exists():
                        use.write(folder.path, targets)
            found = summary.read(folder, toolchain)
            page = tuned_page.write(folder, found)
    return ShrinkResult(
        path=output,
        default_bytes=outcome.settings["default_bytes"],
        tuned_bytes=outcome.settings["tuned_bytes"],
        checked=outcome.settings.get("checked", ()),
        advice=missing,
        cmake_setting=use.cmake_setting(output, Path(build_dir) if build_dir else None),
        report=page,
        summary=found,
        search=outcome,
    )


def _with_limits(
    settings: Settings,
    max_flash: int | str | None,
    max_region: Sizes,
    speed_command: str | None,
    max_slowdown: str | None,
) -> Settings:
    if speed_command is not None and PROGRAM not in str(speed_command):
        raise InputError(f"--speed_command must run {PROGRAM}, which stands for the linked image.")
    slowdown = None if max_slowdown is None else budget.growth("max_slowdown", str(max_slowdown))
    if slowdown and not (speed_command and (slowdown.is_percentage or not slowdown.number)):
        raise InputError("--max_slowdown is a share such as 2%, and needs --speed_command.")
    demands = dataclasses.replace(
        settings.demands,
        max_flash=None if max_flash is None else budget.size("max_flash", str(max_flash)),
        max_region=tuple(budget.named_sizes("max_region", max_region).items()),
        speed_command=speed_command,
        max_slowdown=slowdown,
    )
    return dataclasses.replace(settings, demands=demands)


def _set_up_plugin(targets: Sequence[Target], searching_with: Toolchain) -> None:
    """The build's own clangs come first, as they have to apply what the search finds with it."""
    if route.forced() == route.CHANNEL:
        return
    own = [identify(each.arguments[0]) for target in targets for each in target.compiles]
    try:
        for toolchain in {each.clang.resolve(): each for each in [*own, searching_with]}.values():
            library.set_up(toolchain)
    except InputError as error:
        if route.forced() == route.PLUGIN:
            raise
        progress.say(f"{error} The search goes on, but would save more with the plugin.")


def target_finder(
    build_dir: PathLike | None, command: Sequence[str]
) -> Callable[[Sequence[str], Translation | None], list[Target]]:
    """A function that runs the build, and returns the targets with the given names."""
    if bool(build_dir) == bool(command):
        raise InputError("Give either --build_dir, or a build command after `--`.")
    if isinstance(command, str):
        raise InputError(f"command is {command!r}. Give its words as a list.")
    if build_dir:
        return functools.partial(builds.from_directory, arguments.path("build_dir", build_dir))
    return functools.partial(builds.from_command, arguments.strings("command", command))
