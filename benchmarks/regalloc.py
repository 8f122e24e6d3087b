"""What register allocation policies do to static cost and to counts at run time.

    python benchmarks/regalloc.py corpora DIR lua re2 --crowded    # -O2 corpora to train on
    python benchmarks/regalloc.py cost --policy runs/eviction --policy regalloc_eviction
    python benchmarks/regalloc.py counts --policy runs/eviction --policy runs/priority

A policy is a --policy_path, or a problem's name for its teacher. `counts` runs Lua, Brotli and
cmark-gfm under valgrind, and fails if a policy's build prints other output than the default's.
"""

import argparse
import dataclasses
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_rl import problems
from compiler_rl.collect import local
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import DESCRIPTION, Corpus, open_corpus
from compiler_rl.llvm import process, toolchain
from compiler_rl.policy import locate
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Play, Workspace
from compiler_rl.problems.regalloc import backend, objective
from compiler_rl.problems.regalloc.eviction import RegallocEviction
from compiler_rl.problems.regalloc.problem import RegisterAllocation
from compiler_rl.programs import build, catalogue
from compiler_rl.reports import table
from compiler_rl.scoring import builds
from compiler_rl.storage import files, scratch

SPEED_FLAGS = ("-O2", "-DNDEBUG")
TIMEOUT = 900
EVENTS = {"Ir": "instructions", "Dr": "reads", "Dw": "writes"}


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    program: str
    arguments: Sequence[str]
    link_flags: Sequence[str] = ("-lm",)
    compile_flags: Sequence[str] = ()


def workloads(folder: Path) -> list[Workload]:
    lua, brotli, cmark = (
        build.source_tree(catalogue.PROGRAMS[name].distribution)
        for name in ("lua", "brotli", "cmark-gfm")
    )
    manual = lua / "third-party/lua54/manual/manual.of"
    excerpt, markdown = folder / "excerpt.txt", folder / "input.md"
    excerpt.write_bytes(manual.read_bytes()[:50_000])
    markdown.write_bytes(20 * (brotli / "README.md").read_bytes() + manual.read_bytes())
    # Its `main` needs the extensions, which are not in the corpus: both builds get clang's own.
    include = (cmark / "generated/unix", cmark / "third_party/cmark/src")
    extensions = sorted(cmark.glob("third_party/cmark/extensions/*.c"))
    cmark_link = ("-O2", "-w", *(f"-I{path}" for path in include), *map(str, extensions))
    # Lua seeds its hashes from the clock, which moves its counts by as much as a policy does.
    script, fixed_seed = Path(__file__).with_suffix(".lua"), ["-Dluai_makeseed(L)=0"]
    return [
        Workload("Lua", "lua", [str(script)], compile_flags=fixed_seed),
        Workload("Brotli -q 5", "brotli", ["-c", "-q", "5", str(manual)]),
        Workload("Brotli -q 11", "brotli", ["-c", "-q", "11", str(excerpt)]),
        Workload("cmark-gfm", "cmark-gfm", [str(markdown)], cmark_link),
    ]


def corpus_of(program: str, workers: int, every: int = 1, flags: Sequence[str] = ()) -> Corpus:
    entry = catalogue.PROGRAMS[program]
    entry = dataclasses.replace(entry, every=entry.every * every)
    return build.corpus(entry, toolchain.find(), workers, (*SPEED_FLAGS, *flags))


def contenders(names: Sequence[str], workers: int) -> Iterator[tuple[str, Policy, Collector]]:
    known = problems.classes()
    with local.LocalExecutor(toolchain.find(), workers) as executor:
        for name in names:
            problem = known.get(name)
            if problem and issubclass(problem, RegisterAllocation):
                label, policy = f"{name} teacher", problem.teacher
            else:
                label, policy = name, locate.load_network(name)
            yield label, policy, Collector(known[policy.problem](), executor)


def count(program: Path, workload: Workload) -> tuple[bytes, dict[str, int]]:
    """What the program prints, and cachegrind's totals."""
    log = program.with_name("cachegrind.out")
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", f"--cachegrind-out-file={log}"]
    command = [*valgrind, str(program), *workload.arguments]
    run = subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT)
    lines = dict(re.findall(r"(?m)^(events|summary): (.*)", log.read_text()))
    totals = zip(lines["events"].split(), map(int, lines["summary"].split()), strict=True)
    return run.stdout, dict(totals)


def counts(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    with scratch.directory() as inputs:
        for label, policy, collector in contenders(options.policy, options.num_workers):
            built: dict[str, builds.Programs] = {}
            with scratch.directory() as folder:
                for workload in workloads(inputs):
                    name = workload.program
                    if name not in built:
                        (folder / name).mkdir()
                        link = f"{shlex.quote(str(collector.toolchain.clang))} {builds.OBJECTS}"
                        link += f" {shlex.join(workload.link_flags)} -o {builds.PROGRAM}"
                        corpus = corpus_of(name, options.num_workers, 1, workload.compile_flags)
                        built[name] = builds.link_both(
                            corpus, policy, collector, folder / name, link
                        )
                    yield {"policy": label, **compare(built[name], workload)}


def compare(programs: builds.Programs, workload: Workload) -> dict[str, str]:
    (expected, before), (found, after) = (count(program, workload) for program in programs)
    if not expected or found != expected:
        sys.exit(f"{workload.name}: the policy's build does not print what the default build does.")
    ratios = {heading: f"{after[event] / before[event]:.4f}" for event, heading in EVENTS.items()}
    return {"workload": workload.name, "default instructions": f"{before['Ir']:,}", **ratios}


def cost(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    for label, policy, collector in contenders(options.policy, options.num_workers):
        for program in options.programs:
            name, _, every = program.partition("/")
            corpus = corpus_of(name, options.num_workers, int(every or 1))
            score = collector.problem.evaluate(corpus, policy, collector)
            failed = str(len(score.failures))
            yield {"policy": label, "program": program, **score.row(), "failed modules": failed}


def corpora(options: argparse.Namespace) -> Iterator[dict[str, str]]:
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.programs:
        corpus, path = corpus_of(name, options.num_workers), options.folder / name
        if path.exists():
            sys.exit(f"{path} exists. Choose another folder.")
        if options.crowded:
            keep_crowded(corpus, path)
        else:
            path.symlink_to(corpus.path)
        yield {"corpus": str(path), "modules": str(len(open_corpus(path).modules))}


def keep_crowded(corpus: Corpus, output: Path) -> None:
    """Writes a corpus of the optimised functions that evict. Most others cannot be improved."""
    clang, names = toolchain.find(), []
    for index, name in enumerate(corpus.modules):
        module, paths = corpus.load(name)
        with scratch.directory() as folder:
            workspace = Workspace(clang, paths, folder)
            episodes = RegallocEviction().play(module, Play(), workspace, TIMEOUT).episodes
            optimised = backend.prepare(
                module, objective.named("static"), workspace, TIMEOUT
            ).optimised
        if episodes and optimised:
            names.append(str(index))
            arguments = "\0".join([*module.arguments, "-disable-llvm-passes"])
            files.write_text(output / f"{index}.cmd", arguments)
            extract = [str(clang.tool("llvm-extract")), "-o", str(output / f"{index}.bc")]
            extract += [f"--func={episode.context}" for episode in episodes]
            process.run(extract, stdin=optimised, timeout=TIMEOUT)
    files.write_json(output / DESCRIPTION, {**corpus.description, "modules": names})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--num_workers", type=int, default=local.available_cores())
    commands = parser.add_subparsers(required=True)
    parsers = {each: commands.add_parser(each.__name__) for each in (corpora, cost, counts)}
    for function, command in parsers.items():
        command.set_defaults(function=function)
        if function is not corpora:
            command.add_argument("--policy", action="append", required=True)
    parsers[corpora].add_argument("folder", type=Path)
    parsers[corpora].add_argument("programs", nargs="+", choices=catalogue.PROGRAMS)
    parsers[corpora].add_argument(
        "--crowded", action="store_true", help="Keep only the functions that evict."
    )
    parsers[cost].add_argument(
        "programs",
        nargs="*",
        default=[program.name for program in catalogue.TEST],
        help="NAME, or NAME/N for every N-th source. Default: the test programs.",
    )
    options = parser.parse_args()
    print(table.format_rows(list(options.function(options))))


if __name__ == "__main__":
    main()
