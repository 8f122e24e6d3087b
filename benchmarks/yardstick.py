"""Flash bytes of real executables, against the best plain build of each.

    python benchmarks/yardstick.py                       # the headline: about three hours
    python benchmarks/yardstick.py --lto thin none --columns threshold pretrained
    python benchmarks/yardstick.py libyaml:riscv32 --minutes 2 --columns tune 'tune --nooptions'
    python benchmarks/yardstick.py lua:cortex-m4 --lto thin --corpus_only

A cell is a program, a target and a kind of link. compiler_rl/programs/flags.py has the flags of its
plain build. A column is one of these:

  gcc        GCC with -Os -flto and the like flags, whatever the cell's kind of link.
  threshold  The best -inline-threshold. With LTO, each of --thresholds is given to the link, and
             the best of them to the compiles too. Without LTO, each is given to the compiles.
  tune ...   `compiler-rl tune` on that very program, with any flags that follow.
  any other  A policy, as COMPILER_RL_POLICY names it. `default` must save nothing.

Policies and tuned results are built from source through a strict compiler-rl-cc. Every image is
run, and must print what the plain build prints. Results are kept in --work, so the command can be
stopped and run again, and commands for different cells can run side by side. After a change to
compiler-rl itself, pass --again.
"""

import argparse
import hashlib
import itertools
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compiler_rl import progress
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import toolchain
from compiler_rl.policy import decisions, locate
from compiler_rl.programs import executable, gcc
from compiler_rl.reports import summary
from compiler_rl.storage import cache, files, scratch

TEST_CELLS = (
    "libsass:x86-64", "highs:x86-64", "cmark-gfm:x86-64", "brotli:x86-64",
    "cmark-gfm:cortex-m4", "pugixml:cortex-m4", "cmark-gfm:riscv32",
)  # fmt: skip
PLAIN, GCC, THRESHOLD, TUNE = "plain", "gcc", "threshold", "tune"
LAUNCHER = Path(sys.executable).with_name("compiler-rl-cc")


class Result(NamedTuple):
    image: str
    output: str
    cpu_seconds: float  # Of the search; for `plain`, of the link; for the others, of the builds.
    note: str = ""

    @property
    def flash(self) -> int:
        """Read anew, so that results of different days are counted by the same rule."""
        return executable.flash_bytes(Path(self.image))


def cpu_seconds() -> float:
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(each)[:2]) for each in whose)


class Cell:
    def __init__(self, built: executable.Executable, options: argparse.Namespace) -> None:
        self.built, self._options, self._workers = built, options, options.num_workers
        self.name = f"{built.program.name}-{built.target}-{built.lto}"
        self._folder = options.work.absolute() / self.name

    @property
    def group(self) -> str:
        if self.built.target != "x86-64":
            return self.built.target
        return f"{'C' if self.built.project.is_c else 'C++'}, x86-64"

    def plain(self) -> Result:
        return self._kept(PLAIN, (), self._build_plain)

    def result(self, column: str) -> Result:
        options, again = self._options, self._options.again
        if column == GCC:
            return self._kept(column, gcc.key(self.built.project), self._build_with_gcc)
        if column == THRESHOLD:
            return self._kept(column, options.thresholds, self._sweep, again)
        if column.split()[0] == TUNE:
            budget = (options.minutes, self._workers)
            # Kept apart, so that a build that fails or is stopped does not cost the search.
            search = self._kept(f"{column}: search", budget, lambda: self._search(column), again)
            return self._kept(column, search, lambda: self._build_tuned(column, search), again)
        policy = str(Path(column).absolute()) if Path(column).exists() else column
        return self._kept(column, (), lambda: self._build_with(policy, column), again)

    def _kept(
        self, column: str, settings: object, measure: Callable[[], Result], again: bool = False
    ) -> Result:
        path = self._path(column).with_suffix(".json")
        key = repr((self.built.key, settings))
        if not again and path.exists() and (kept := files.read_json(path)).pop("key") == key:
            return Result(**kept)
        progress.say(f"{self.name}: {column}")
        result = measure()
        files.write_json(path, {"key": key, **result._asdict()})
        return result

    def _path(self, column: str) -> Path:
        name = column if column.isalnum() else hashlib.sha256(column.encode()).hexdigest()[:12]
        return self._folder / name

    def _build_plain(self) -> Result:
        folder = self._path(PLAIN)
        self.built.compile_from_corpus(folder, self._workers)
        start = cpu_seconds()
        image = self.built.link(folder)
        seconds = cpu_seconds() - start
        return Result(str(image), self._output_of(image), seconds)

    def _build_with_gcc(self) -> Result:
        start = cpu_seconds()
        image = gcc.build(self.built.project, self._path(GCC), self._workers)
        return self._checked(image, cpu_seconds() - start)

    def _output_of(self, image: Path) -> str:
        return self.built.output_of(image) if self.built.can_run else ""

    def _checked(self, image: Path, seconds: float, note: str = "") -> Result:
        output = self._output_of(image)
        if output != self.plain().output:
            raise Error(f"{image} prints other output than the plain build of {self.name}.")
        return Result(str(image), output, seconds, note)

    def _sweep(self) -> Result:
        results = [self.plain()._replace(note="none")]
        start = cpu_seconds()

        def measure(threshold: int, at_link_only: bool) -> Result:
            option = f"-inline-threshold={threshold}"
            folder = self._path(THRESHOLD) / f"{threshold}{'-at-link' * at_link_only}"
            if at_link_only:
                shutil.copytree(self._path(PLAIN), folder, dirs_exist_ok=True)
            else:
                self.built.compile_from_corpus(folder, self._workers, [option])
            image = self.built.link(folder, [f"--mllvm={option}"])
            results.append(self._checked(image, 0, f"{threshold}{' at link' * at_link_only}"))
            return results[-1]

        has_lto = self.built.lto != "none"
        best = min(self._options.thresholds, key=lambda each: measure(each, has_lto).flash)
        if has_lto:
            measure(best, at_link_only=False)
        smallest = min(results, key=lambda result: result.flash)
        return smallest._replace(cpu_seconds=cpu_seconds() - start)

    def _search(self, column: str) -> Result:
        """Only its time counts: the image comes from a build with the folder that it leaves."""
        corpus, tuned = self.built.corpus(self._workers), self._path(column) / "tuned"
        shutil.rmtree(tuned, ignore_errors=True)  # Or the search would go on from there.
        command = [
            sys.executable, "-m", "compiler_rl", TUNE, f"--data_path={corpus.path}",
            f"--output_path={tuned}", f"--clang_path={self.built.toolchain.clang}",
            f"--minutes={self._options.minutes}", f"--num_workers={self._workers}",
            *shlex.split(column)[1:],
        ]  # fmt: skip
        # Builds that an earlier search left in the cache would add to this one's budget.
        with scratch.directory() as empty:
            (empty / "plugins").symlink_to(cache.directory() / "plugins")
            environment = {**os.environ, "COMPILER_RL_CACHE": str(empty)}
            start = cpu_seconds()
            if subprocess.run(command, stdout=sys.stderr, env=environment).returncode:
                raise Error(f"This failed: {shlex.join(command)}")
            return Result("", "", cpu_seconds() - start)

    def _build_tuned(self, column: str, search: Result) -> Result:
        tuned = self._path(column) / "tuned"
        result = self._build_with(str(tuned), column)
        stored = tuned / decisions.FILE_NAME
        settings = decisions.settings(stored.read_bytes(), stored)
        note = shares(settings, self.plain().flash, result.flash)
        return result._replace(cpu_seconds=search.cpu_seconds, note=note)

    def _build_with(self, policy: str, column: str) -> Result:
        launcher = ("env", f"COMPILER_RL_POLICY={policy}", "COMPILER_RL_STRICT=1", str(LAUNCHER))
        start = cpu_seconds()
        image = self.built.build(self._path(column), self._workers, launcher)
        return self._checked(image, cpu_seconds() - start)


def shares(settings: Mapping[str, Any], plain: int, tuned: int) -> str:
    """What each lever saved on top of those before it, by the `settings` of decisions.txt."""
    saved = summary.Summary(settings, (), ()).levers()
    text = ", ".join(f"{lever} {size / plain:z.2%}" for lever, size in saved.items())
    measured = (settings["default_bytes"], settings["tuned_bytes"])
    if measured != (plain, tuned):
        text += "; but the search measured {:,} and {:,}".format(*measured)
    return text


def markdown(cells: Sequence[Cell], columns: Sequence[str]) -> str:
    """A row for each cell, with the per cent saved, and the mean of each group of cells."""
    rows = [["Program", "Plain (its link)", *columns], ["---", *["---:"] * (len(columns) + 1)]]
    for group, members in itertools.groupby(cells, lambda cell: cell.group):
        savings = []
        for cell in members:
            plain, results = cell.plain(), [cell.result(column) for column in columns]
            savings.append([1 - result.flash / plain.flash for result in results])
            name = f"{cell.built.program.name}, {cell.built.target}"
            entries = map(_entry, results, savings[-1])
            rows.append([name, f"{plain.flash:,} ({plain.cpu_seconds:.1f} CPU-s)", *entries])
        if len(savings) > 1 and columns:
            means = (f"**{statistics.mean(each):z.2%}**" for each in zip(*savings, strict=True))
            rows.append([f"**Mean: {group}**", "", *means])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _entry(result: Result, saving: float) -> str:
    details = filter(None, [result.note, f"{result.cpu_seconds / 60:.1f} CPU-min"])
    return f"{result.flash:,}, {saving:z.2%} ({'; '.join(details)})"


def report(options: argparse.Namespace) -> None:
    clang = toolchain.find(options.clang_path)
    for lto in options.lto:
        cells = [Cell(executable.named(each, clang, lto), options) for each in options.cells]
        if options.corpus_only:
            print("\n".join(str(cell.built.corpus(options.num_workers).path) for cell in cells))
            continue
        for column in options.columns:  # A mistake is better found before hours of work.
            if column not in (GCC, THRESHOLD) and column.split()[:1] != [TUNE]:
                locate.load(column)
        heading = f"Flash bytes and share saved, LTO {lto}, clang {clang.version}"
        print(f"{heading}\n\n{markdown(cells, options.columns)}\n", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cells", nargs="*", default=TEST_CELLS, metavar="PROGRAM:TARGET")
    parser.add_argument("--lto", nargs="+", choices=executable.LTO_KINDS, default=["full"])
    parser.add_argument("--columns", nargs="*", default=[GCC, TUNE])
    parser.add_argument("--work", type=Path, default=Path("runs/yardstick"))
    parser.add_argument("--minutes", type=float, default=20, help="for tune, in each cell")
    parser.add_argument("--num_workers", type=int, default=1)
    parser.add_argument("--thresholds", type=int, nargs="+", default=[0, 15, 30])
    parser.add_argument("--again", action="store_true", help="measure these columns anew")
    parser.add_argument("--corpus_only", action="store_true", help="print each corpus's folder")
    parser.add_argument("--clang_path")
    try:
        report(parser.parse_args())
    except Error as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
