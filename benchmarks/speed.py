"""What register allocation for speed does to executed instructions, against clang with a profile.

    python benchmarks/speed.py correlate lua          # does the cost follow cachegrind?
    python benchmarks/speed.py tune brotli cmark-gfm  # `compiler-rl tune --objective speed`
    python benchmarks/speed.py corpus lua             # prints a corpus to train on
    python benchmarks/speed.py policy brotli cmark-gfm --policy runs/speed
    python benchmarks/speed.py skip-hot lua           # COMPILER_RL_SKIP_HOT, at -Oz

Each program is profiled on one input. Except in `correlate`, it is measured on another, and must
print what the plain build prints.
"""

import argparse
import dataclasses
import os
import random
import shlex
import statistics
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import regalloc
from commands import compiler_rl

from compiler_rl import problems
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.local import LocalExecutor, available_cores
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.llvm import executed, toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.inlining import Inlining
from compiler_rl.problems.problem import Problem
from compiler_rl.programs import build, catalogue, executable
from compiler_rl.reports import table
from compiler_rl.reports.scores import format_benchmark
from compiler_rl.scoring import benchmark, builds
from compiler_rl.search.builder import Builder
from compiler_rl.search.choices import Choices
from compiler_rl.search.settings import Settings

RANDOM_POLICIES = 30
TIMED_PAIRS = 20
Row = dict[str, str]


class Subject:
    """A program with its profile."""

    def __init__(self, name: str, options: argparse.Namespace, level: str = "-O2") -> None:
        self.options, self.clang = options, toolchain.find()
        self.folder = options.work.absolute() / f"{name}{level}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.measured = next(w for w in regalloc.workloads(self.folder) if w.program == name)
        self.profiled = dataclasses.replace(self.measured, arguments=self._other_input(name))
        program = catalogue.PROGRAMS[name]
        flags = (level, "-DNDEBUG", "-ffunction-sections", *self.measured.compile_flags)
        profile = self.folder / "profile.profdata"
        if not profile.exists():
            self._profile(program, flags, profile)
        used = (*flags, f"-fprofile-use={profile}")
        self.corpus: Corpus = build.corpus(program, self.clang, options.num_workers, used)

    def link_words(self, objects: Sequence[object], output: object) -> list[str]:
        flags = ("-Wl,--gc-sections", *self.measured.link_flags)
        return [str(self.clang.clang), *map(str, objects), *flags, "-o", str(output)]

    def compare(self, policy: str, problem: Problem, label: str) -> Row:
        folder = self.folder / f"builds-{label}-{os.getpid()}"
        folder.mkdir()
        link = shlex.join(self.link_words(["OBJECTS"], "PROGRAM"))
        link = link.replace("OBJECTS", builds.OBJECTS).replace("PROGRAM", builds.PROGRAM)
        with LocalExecutor(self.clang, self.options.num_workers) as executor:
            collector = Collector(problem, executor)
            both = builds.link_both(self.corpus, locate.load(policy), collector, folder, link)
        command = f"{builds.PROGRAM} {shlex.join(self.measured.arguments)}"
        timing = benchmark.compare(command, both, TIMED_PAIRS, lambda: None)
        print(f"{self.measured.name}, {label}: {format_benchmark(timing)}")
        before, after = map(executable.flash_bytes, both)
        flash = f"{before:,} -> {after:,}"
        return {"build": label, **regalloc.compare(both, self.measured), "flash": flash}

    def _other_input(self, name: str) -> list[str]:
        lua = build.source_tree(catalogue.PROGRAMS["lua"].distribution) / "third-party/lua54"
        if name == "lua":
            return ["-e", "_soft=true math.randomseed(1)", str(lua / "testes/sort.lua")]
        # A few kilobytes would profile little but the program's start.
        libuv = build.source_tree(catalogue.PROGRAMS["libuv"].distribution)
        pages = b"".join(path.read_bytes() for path in sorted(libuv.glob("vendor/libuv/*.md")))
        sources = b"".join(path.read_bytes() for path in sorted(lua.glob("l[a-g]*.c")))
        path = self.folder / "profiled.txt"
        path.write_bytes(pages + sources if name == "brotli" else 10 * pages)
        return [*self.measured.arguments[:-1], str(path)]

    def _profile(self, program: catalogue.Program, flags: Sequence[str], profile: Path) -> None:
        tree, instrumented = build.prepared_tree(program), self.folder / "instrumented"
        words = self.link_words(build.source_names(program), instrumented)
        subprocess.run(
            [*words, *flags, *program.flags, "-w", "-fprofile-generate"], cwd=tree, check=True
        )
        raw = self.folder / "profile.profraw"
        run = [instrumented, *self.profiled.arguments]
        environment = {**os.environ, "LLVM_PROFILE_FILE": str(raw)}
        subprocess.run(run, env=environment, stdout=subprocess.DEVNULL, check=True)
        subprocess.run([self.clang.tool("llvm-profdata"), "merge", raw, "-o", profile], check=True)


def correlate(name: str, options: argparse.Namespace) -> Iterator[Row]:
    subject, chance = Subject(name, options), random.Random(0)
    costs, counts, unsteady = list[float](), list[int](), set[str]()
    with LocalExecutor(subject.clang, options.num_workers) as executor:
        builder = Builder([subject.corpus], executor, None, Settings(objective="speed"))
        default = builder.by_heuristic(Choices())
        totals = default.executed()
        hot = {each for each, count in totals.items() if count > sum(totals.values()) / 1000}
        while len(costs) < RANDOM_POLICIES:
            recipe = (f"order:{chance.randrange(10**6)}",)
            made = builder.build(Choices(recipes=dict.fromkeys(hot - unsteady, recipe)))
            if drifted := executed.drifted(default.mixes(), made.mixes()) & (hot - unsteady):
                unsteady |= drifted  # `tune` would not count these either.
                continue
            objects = [subject.folder / f"{number}.o" for number in range(len(made.compiles))]
            for path, compiled in zip(objects, made.compiles.values(), strict=True):
                path.write_bytes(compiled.object)
            subprocess.run(subject.link_words(objects, subject.folder / "random"), check=True)
            costs.append(sum(made.executed().values()))
            counts.append(regalloc.count(subject.folder / "random", subject.profiled)[1]["Ir"])
    yield {
        "program": name,
        "policies": str(len(costs)),
        "hot functions left out": f"{len(unsteady)} of {len(hot)}",
        "spread of instructions": f"{statistics.stdev(counts) / statistics.mean(counts):.2%}",
        "correlation": f"{statistics.correlation(costs, counts):.3f}",
    }


def tune(name: str, options: argparse.Namespace) -> Iterator[Row]:
    subject = Subject(name, options)
    flags = (f"--minutes={options.minutes}", f"--num_workers={options.num_workers}")
    paths = (f"--data_path={subject.corpus.path}", f"--output_path={subject.folder / 'tuned'}")
    compiler_rl("tune", "--objective=speed", *paths, *flags)
    yield subject.compare(str(subject.folder / "tuned"), Inlining(), "tuned")


def policy(name: str, options: argparse.Namespace) -> Iterator[Row]:
    problem = problems.find(locate.load_network(options.policy).problem)()
    yield Subject(name, options).compare(options.policy, problem, "policy")


def skip_hot(name: str, options: argparse.Namespace) -> Iterator[Row]:
    subject = Subject(name, options, "-Oz")
    for label, skips in (("everywhere", False), ("skip-hot", True)):
        yield subject.compare(options.policy, Inlining(skip_hot=skips), label)


def corpus(name: str, options: argparse.Namespace) -> Iterator[Row]:
    yield {"corpus": str(Subject(name, options).corpus.path)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {f.__name__.replace("_", "-"): f for f in (correlate, tune, policy, skip_hot, corpus)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("programs", nargs="+", choices=("lua", "brotli", "cmark-gfm"))
    parser.add_argument("--policy", default="pretrained-ir")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--work", type=Path, default=Path("runs/speed"))
    parser.add_argument("--num_workers", type=int, default=available_cores())
    options = parser.parse_args()
    rows = [row for name in options.programs for row in parts[options.part](name, options)]
    print(table.format_rows(rows))


if __name__ == "__main__":
    main()
