"""Trains the policy that ships as `pretrained`, on the train set alone.

    python benchmarks/pretrain.py [--work runs/benchmarks] [--install]

The budget is in iterations, so the result does not depend on the machine's speed or its cores.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.collect.local import available_cores
from compiler_rl.llvm import toolchain
from compiler_rl.policy import file, locate
from compiler_rl.programs import build, catalogue

ITERATIONS = 220
VALIDATION = ["re2", "libuv"]  # One in C++ and one in C.


def compiler_rl(*arguments: object) -> None:
    command = [sys.executable, "-m", "compiler_rl", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def data_flags(programs: Sequence[catalogue.Program]) -> list[str]:
    clang, cores = toolchain.find(), available_cores()
    return [f"--data_path={build.corpus(each, clang, cores).path}" for each in programs]


def train(root_dir: Path, *flags: object) -> None:
    """Trains on the train set, with two of its programs held out to choose the checkpoint."""
    held_out = f"--gin_bindings=Validation.programs={VALIDATION}"
    compiler_rl(
        "train_locally", *data_flags(catalogue.TRAIN), "--root_dir", root_dir, held_out, *flags
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--install", action="store_true", help="replace the shipped policy")
    options = parser.parse_args()
    root_dir = options.work / "pretrained"
    if root_dir.exists():
        parser.error(f"{root_dir} exists, and training would go on from it. Remove it first.")
    train(root_dir, "--num_iterations", ITERATIONS)
    if options.install:
        shutil.copyfile(root_dir / file.FILE_NAME, locate.PRETRAINED_PATH)


if __name__ == "__main__":
    main()
