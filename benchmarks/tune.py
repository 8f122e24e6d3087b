"""What `tune` gains on the benchmark programs, and the CPU time that it takes.

    python benchmarks/tune.py DIR libsass --num_iterations 12
    python benchmarks/tune.py DIR cmark-gfm lua --minutes 10

Each program is tuned in DIR/<program>, and a search that is already there is resumed. Flags go to
`compiler-rl tune`, which prints the linked size at the start, at each gain and at the end.
"""

import argparse
import sys
from pathlib import Path

from compiler_rl.cli import main as cli
from compiler_rl.collect import local
from compiler_rl.llvm import toolchain
from compiler_rl.programs import build, catalogue


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("programs", nargs="+", choices=list(catalogue.PROGRAMS))
    parser.add_argument("--clang_path")
    arguments, flags = parser.parse_known_args()
    clang = toolchain.find(arguments.clang_path)
    for name in arguments.programs:
        corpus = build.corpus(catalogue.PROGRAMS[name], clang, local.available_cores())
        paths = [f"--data_path={corpus.path}", f"--output_path={arguments.folder / name}"]
        if status := cli.run(["tune", *paths, f"--clang_path={clang.clang}", *flags]):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
