"""What several benchmarks need to run compiler-rl on the catalogue's programs."""

import subprocess
import sys
from collections.abc import Sequence

from compiler_rl.collect.local import available_cores
from compiler_rl.llvm import toolchain
from compiler_rl.programs import build, catalogue


def compiler_rl(*arguments: object) -> None:
    command = [sys.executable, "-m", "compiler_rl", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def data_flags(programs: Sequence[catalogue.Program]) -> list[str]:
    clang, cores = toolchain.find(), available_cores()
    return [f"--data_path={build.corpus(each, clang, cores).path}" for each in programs]
