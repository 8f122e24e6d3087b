"""What whole-build options save on the train programs, at the full-LTO link.

    python benchmarks/options.py lua:x86-64 box2d:cortex-m4 [--match outliner]
    python benchmarks/options.py lua:cortex-m4 --shipped --combine

It tries each line of options.txt, or with --shipped each candidate of `tune`, and prints the per
cent of flash saved. Block layout for size nearly always wins and makes sizes less noisy, so every
other option is measured on top of it. Every image that can be run must print what the plain build
prints. Results are cached.

--combine starts from the likely candidates. It then adds each option that saved on its own, best
first, and keeps those that still save.
"""

import argparse
import functools
import re
import resource
import statistics
import sys
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import compiler_rl
from compiler_rl.errors import ToolError
from compiler_rl.llvm import toolchain
from compiler_rl.programs import catalogue, executable, targets
from compiler_rl.storage import cache, scratch

# The late options and the flags of lld that act before code generation.
_ON_IR = ("-enable-merge-functions", "-slp-", "-inline", "--lto-O", "--lto-newpm-passes")
# LLVM never ends under some settings, such as -lsr-complexity-limit=1.
_CPU_SECONDS_PER_PROCESS = 300


class Trial(NamedTuple):
    stage: str
    architectures: tuple[str, ...]  # Prefixes.
    flags: tuple[str, ...]
    likely: tuple[str, ...] = ()  # The architectures where `tune` starts with it.

    @property
    def keys(self) -> set[str]:
        return {flag.partition("=")[0].rstrip("0123456789") for flag in self.flags}

    @property
    def changes_ir(self) -> bool:
        return self.stage == "optimiser" or self.flags[0].startswith(_ON_IR)

    @property
    def at_link(self) -> list[str]:
        return [flag if self.stage == "linker" else f"--mllvm={flag}" for flag in self.flags]


LAYOUT = Trial("late", ("",), ("-apply-ext-tsp-for-size",))


def added(chosen: Sequence[Trial], trial: Trial) -> list[Trial]:
    """`chosen` with `trial` in place of its alternatives."""
    return [*(each for each in chosen if each.keys.isdisjoint(trial.keys)), trial]


def listed_trials() -> list[Trial]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = (line.split() for line in lines if line and not line.startswith("#"))
    return [
        Trial(stage, tuple(where.strip("*").split(",")), tuple(flags))
        for stage, where, *flags in rows
    ]


def shipped_trials() -> list[Trial]:
    table = tomllib.loads((Path(compiler_rl.__file__).parent / "search/options.toml").read_text())
    return [
        Trial(
            each["stage"],
            tuple(each.get("targets", [""])),
            tuple(each["flags"]),
            tuple(each.get("likely", ())),
        )
        for entries in table.values()
        for each in entries
    ]


class Cell:
    """One program for one target, rebuilt with options."""

    def __init__(self, built: executable.Executable, folder: Path, workers: int) -> None:
        self.name = f"{built.program.name}:{built.target}"
        self._built, self._folder, self._workers = built, folder, workers
        self._objects = functools.cache(self._compile)
        self._optimised = functools.cache(self._optimise)

    def is_among(self, architectures: tuple[str, ...]) -> bool:
        return targets.find(self._built.target).architecture.startswith(architectures)

    def suits(self, trial: Trial) -> bool:
        return self.is_among(trial.architectures)

    def own_saving(self, trial: Trial) -> float | str:
        """What `trial` saves on top of `LAYOUT`, unless it takes the place of that."""
        trials = added([LAYOUT], trial)
        saving, before = self.saving(trials), self.saving(trials[:-1])
        return saving if isinstance(saving, str) or isinstance(before, str) else saving - before

    def saving(self, trials: Sequence[Trial], *, whole: bool = False) -> float | str:
        """Per cent of flash, or what went wrong.

        Unless the link is `whole`, code is made from a saved module. That halves the time, and
        moves the size by a few bytes.
        """
        (plain, expected), (flash, output) = self._result([], whole), self._result(trials, whole)
        if not flash:
            return "no build"
        return 100 * (1 - flash / plain) if output == expected else "WRONG"

    def _result(self, trials: Sequence[Trial], whole: bool) -> tuple[int, str]:
        early = tuple(flag for each in trials if each.stage == "optimiser" for flag in each.flags)
        on_ir = tuple(flag for each in trials if each.changes_ir for flag in each.at_link)
        others = tuple(flag for each in trials if not each.changes_ir for flag in each.at_link)

        def link() -> Path:
            if whole:
                return self._built.link(self._objects(early), (*on_ir, *others))
            late = [flag for flag in on_ir if flag.startswith("--mllvm")]
            return self._built.link_optimised(self._optimised(early, on_ir), (*late, *others))

        key = ("options", self._built.key, early, on_ir, others, whole)
        return cache.cached(key, lambda: self._measure(link))

    def _measure(self, link: Callable[[], Path]) -> tuple[int, str]:
        try:
            image = link()
        except ToolError:
            return 0, ""
        try:
            output = self._built.output_of(image) if self._built.can_run else ""
        except ToolError as error:
            output = str(error)
        return executable.flash_bytes(image), output

    def _optimise(self, early: tuple[str, ...], on_ir: tuple[str, ...]) -> Path:
        module = self._built.link(self._objects(early), (*on_ir, "--lto-emit-llvm"))
        return module.rename(module.with_name(f"optimised{hash(on_ir)}.o"))

    def _compile(self, options: tuple[str, ...]) -> Path:
        folder = self._folder / self.name / str(hash(options))
        self._built.compile_from_corpus(folder, self._workers, options)
        return folder


def shown(saving: float | str) -> str:
    return f"{saving:z.2f}" if isinstance(saving, float) else saving


def sweep(cells: Sequence[Cell], trials: Sequence[Trial]) -> None:
    print(f"| {' | '.join(cell.name for cell in cells)} | mean | stage | flags |")
    print("|" + " ---: |" * (len(cells) + 1) + " --- | --- |")
    for trial in trials:
        savings = [cell.own_saving(trial) if cell.suits(trial) else "" for cell in cells]
        if any(each != "" for each in savings):
            numbers = [each for each in savings if isinstance(each, float)]
            row = map(shown, [*savings, statistics.mean(numbers) if numbers else ""])
            print(f"| {' | '.join(row)} | {trial.stage} | `{' '.join(trial.flags)}` |", flush=True)


def combine(cell: Cell, trials: Sequence[Trial]) -> None:
    chosen = [trial for trial in trials if cell.is_among(trial.likely)]
    best = cell.saving(chosen)
    print(f"\n{cell.name}, each on top of those before it:\n{shown(best):>8} the likely ones")
    if isinstance(best, str):
        return
    alone = {each: cell.own_saving(each) for each in trials if cell.suits(each)}
    winners = {trial: each for trial, each in alone.items() if isinstance(each, float) and each > 0}
    for trial in sorted(winners.keys() - chosen, key=lambda each: (-winners[each], each)):
        saving = cell.saving(added(chosen, trial))
        if isinstance(saving, float) and saving > best:
            chosen, best = added(chosen, trial), saving
        elif saving != "WRONG":
            continue
        print(f"{shown(saving):>8} {' '.join(trial.flags)}", flush=True)
    print(f"{shown(cell.saving(chosen, whole=True)):>8} in a whole link")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cells", nargs="+", metavar="PROGRAM:TARGET")
    parser.add_argument("--match", default="", help="a regular expression for stage and flags")
    parser.add_argument("--shipped", action="store_true")
    parser.add_argument("--combine", action="store_true")
    parser.add_argument("--num_workers", type=int, default=1)
    parser.add_argument("--clang_path")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS_PER_PROCESS,) * 2)
    clang = toolchain.find(arguments.clang_path)
    trials = shipped_trials() if arguments.shipped else listed_trials()
    trials = [t for t in trials if re.search(arguments.match, " ".join((t.stage, *t.flags)))]
    with scratch.directory() as folder:
        cells = []
        for built in (executable.named(each, clang) for each in arguments.cells):
            if built.program not in catalogue.TRAIN:
                sys.exit(f"{built.program.name} is a test program, so no option is chosen on it.")
            cells.append(Cell(built, folder, arguments.num_workers))
        sweep(cells, trials)
        for cell in cells if arguments.combine else ():
            combine(cell, trials)


if __name__ == "__main__":
    main()
