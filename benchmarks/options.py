"""What whole-build options save on the train programs, at the full-LTO link.

    python benchmarks/options.py lua:x86-64 box2d:cortex-m4 [--match outliner]
    python benchmarks/options.py lua:cortex-m4 --shipped --combine

It tries each line of options.txt, or with --shipped each candidate of `tune`, and prints the per
cent of flash saved. Every image that can be run must print what the plain build prints. Results are
cached. --combine then adds the winners one by one, best first, and keeps those that still save.
"""

import argparse
import functools
import re
import statistics
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import compiler_rl
from compiler_rl.errors import ToolError
from compiler_rl.llvm import toolchain
from compiler_rl.programs import catalogue, executable, targets
from compiler_rl.storage import cache, scratch


class Trial(NamedTuple):
    stage: str
    architectures: tuple[str, ...]  # Prefixes.
    flags: tuple[str, ...]

    @property
    def keys(self) -> set[str]:
        return {flag.partition("=")[0].rstrip("0123456789") for flag in self.flags}


def listed_trials() -> list[Trial]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = (line.split() for line in lines if line and not line.startswith("#"))
    return [
        Trial(stage, tuple(where.strip("*").split(",")), tuple(flags))
        for stage, where, *flags in rows
    ]


def shipped_trials() -> list[Trial]:
    text = (Path(compiler_rl.__file__).parent / "tune" / "options.toml").read_text()
    return [
        Trial(each["stage"], tuple(each.get("targets", [""])), tuple(each["flags"]))
        for each in tomllib.loads(text)["candidate"]
    ]


class Cell:
    """One program for one target, rebuilt with options."""

    def __init__(self, built: executable.Executable, folder: Path, workers: int) -> None:
        self.name = f"{built.program.name}:{built.target}"
        self._built, self._folder, self._workers = built, folder, workers
        self._objects = functools.cache(self._compile)

    def suits(self, trial: Trial) -> bool:
        return targets.find(self._built.target).architecture.startswith(trial.architectures)

    def saving(self, trials: Sequence[Trial]) -> float | str:
        """Per cent of flash, or what went wrong."""
        (plain, expected), (flash, output) = self._result([]), self._result(trials)
        if not flash:
            return "no build"
        return 100 * (1 - flash / plain) if output == expected else "WRONG"

    def _result(self, trials: Sequence[Trial]) -> tuple[int, str]:
        early = tuple(flag for each in trials if each.stage == "optimiser" for flag in each.flags)
        at_link = tuple(
            flag if each.stage == "linker" else f"--mllvm={flag}"
            for each in trials
            for flag in each.flags
        )
        key = ("options", self._built.key, early, at_link)
        return cache.cached(key, lambda: self._measure(early, at_link))

    def _measure(self, early: tuple[str, ...], at_link: tuple[str, ...]) -> tuple[int, str]:
        try:
            image = self._built.link(self._objects(early), at_link)
        except ToolError:
            return 0, ""
        try:
            output = self._built.output_of(image) if self._built.can_run else ""
        except ToolError as error:
            output = str(error)
        return executable.flash_bytes(image), output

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
        savings = [cell.saving([trial]) if cell.suits(trial) else "" for cell in cells]
        if any(each != "" for each in savings):
            numbers = [each for each in savings if isinstance(each, float)]
            row = map(shown, [*savings, statistics.mean(numbers) if numbers else ""])
            print(f"| {' | '.join(row)} | {trial.stage} | `{' '.join(trial.flags)}` |", flush=True)


def combine(cell: Cell, trials: Sequence[Trial]) -> None:
    alone = {trial: cell.saving([trial]) for trial in trials if cell.suits(trial)}
    winners = {trial: each for trial, each in alone.items() if isinstance(each, float) and each > 0}
    chosen: list[Trial] = []
    best = 0.0
    print(f"\n{cell.name}, each on top of those before it:")
    for trial in sorted(winners, key=winners.__getitem__, reverse=True):
        if all(trial.keys.isdisjoint(each.keys) for each in chosen):
            saving = cell.saving([*chosen, trial])
            if isinstance(saving, float) and saving > best:
                chosen, best = [*chosen, trial], saving
            elif saving != "WRONG":
                continue
            print(f"{shown(saving):>8} {' '.join(trial.flags)}", flush=True)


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
