"""What a shipped policy does where it was not aimed: run time, LLVM 19 and AArch64.

    python benchmarks/transfer.py [--policy NAME] [--every N] [run_time] [llvm19] [aarch64]

`run_time` counts the instructions of Lua and LibSass under valgrind. The others link every N-th
source of LibSass. `aarch64` needs Debian's libstdc++-12-dev-arm64-cross.
"""

import argparse
import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from regalloc import Workload, compare

from compiler_rl.collect.collector import Collector
from compiler_rl.collect.local import LocalExecutor, available_cores
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.inlining import Inlining
from compiler_rl.programs import build
from compiler_rl.programs.catalogue import PROGRAMS
from compiler_rl.reports import table
from compiler_rl.scoring import builds
from compiler_rl.storage import scratch

Rows = Iterator[dict[str, str]]

SASS_MAIN = """
#include <sass.h>
#include <stdio.h>
int main(int count, char **words) {
  struct Sass_Data_Context *data = sass_make_data_context(sass_copy_c_string(words[1]));
  struct Sass_Context *context = sass_data_context_get_context(data);
  int failed = sass_compile_data_context(data);
  puts(failed ? sass_context_get_error_message(context) : sass_context_get_output_string(context));
  return failed;
}
"""
STYLESHEET = """
@function fib($n) { @return if($n < 2, $n, fib($n - 1) + fib($n - 2)); }
@mixin shade($colour, $by) { color: darken($colour, $by); &:hover { color: invert($colour); } }
%base { margin: 0 auto; }
@each $name, $colour in (calm: #369, loud: tomato) {
  @for $i from 1 through 9 {
    .#{$name}-#{$i} > a { @extend %base; @include shade($colour, $i * 3%); width: fib($i) * 1px;
      @media (min-width: 10em * $i) { content: to-upper-case("#{$name}"); } }
  }
}
"""


def run_time(options: argparse.Namespace) -> Rows:
    clang, cores = toolchain.find(), available_cores()
    include = build.source_tree(PROGRAMS["libsass"].distribution) / "libsass" / "include"
    script = str(Path(__file__).with_name("regalloc.lua"))
    with scratch.directory() as folder, LocalExecutor(clang, cores) as executor:
        (folder / "main.c").write_text(SASS_MAIN)
        sass_main = (f"-I{include}", "-x", "c", str(folder / "main.c"))
        for workload in (
            Workload("Lua", "lua", [script], (), ["-Dluai_makeseed(L)=0"]),
            Workload("LibSass", "libsass", [STYLESHEET], sass_main),
        ):
            driver = f"{shlex.quote(str(clang.clang))} --driver-mode=g++"
            link = (
                f"{driver} {builds.OBJECTS} {shlex.join(workload.link_flags)} -o {builds.PROGRAM}"
            )
            flags = (*build.SIZE_FLAGS, *workload.compile_flags)
            corpus = build.corpus(PROGRAMS[workload.program], clang, cores, flags)
            (folder / corpus.name).mkdir()
            collector, policy = Collector(Inlining(), executor), locate.load(options.policy)
            programs = builds.link_both(corpus, policy, collector, folder / corpus.name, link)
            yield compare(programs, workload)


def llvm19(options: argparse.Namespace) -> Rows:
    yield _size("LLVM 19", toolchain.identify("clang-19"), (), options)


def aarch64(options: argparse.Namespace) -> Rows:
    yield _size("AArch64", toolchain.find(), ["--target=aarch64-linux-gnu"], options)


def _size(
    label: str, clang: toolchain.Toolchain, flags: Sequence[str], options: argparse.Namespace
) -> dict[str, str]:
    program = dataclasses.replace(PROGRAMS["libsass"], every=options.every)
    cores = available_cores()
    corpus = build.corpus(program, clang, cores, (*build.SIZE_FLAGS, *flags))
    with LocalExecutor(clang, cores) as executor:
        collector = Collector(Inlining(), executor)
        score = collector.problem.evaluate(corpus, locate.load(options.policy), collector)
    return {"build": label, "modules": str(len(corpus.modules)), **score.row()}


def main() -> None:
    parts = {part.__name__: part for part in (run_time, llvm19, aarch64)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--policy", default="pretrained-ir")
    options = parser.parse_args()
    for name in options.parts:
        print(table.format_rows(list(parts[name](options))), flush=True)


if __name__ == "__main__":
    main()
