"""Steps per second of the Gymnasium environments, in CPU time.

    python benchmarks/environment.py [--program box2d] [--steps 30000] [ENVIRONMENT ...]

The agent gives the default's answers. `Python` counts all the work of this process, including
starting each compile and working out its reward. `with clang` adds the compiler's own time.
"""

import argparse
import os

import gymnasium

from compiler_rl.environment.network import NetworkInputs
from compiler_rl.environment.registration import ENTRY_POINTS
from compiler_rl.llvm import toolchain
from compiler_rl.programs import build, catalogue

SPEED_FLAGS = ("-O2", "-DNDEBUG", "-ffunction-sections")


def play(env: gymnasium.Env, at_least: int) -> tuple[int, int]:
    """The numbers of steps and of episodes. The episodes are the same in every call."""
    steps = episodes = 0
    while steps < at_least:
        _, info = env.reset(seed=episodes)
        episodes += 1
        while "default" in info:
            info = env.step(info["default"])[-1]
            steps += 1
    return steps, episodes


def measure(label: str, env: gymnasium.Env, at_least: int) -> None:
    start = os.times()
    steps, episodes = play(env, at_least)
    end = os.times()
    python, both = (sum(end[:count]) - sum(start[:count]) for count in (2, 4))
    print(
        f"{label:<36} {steps:>7,} steps in {episodes:>4,} episodes; per CPU-second, "
        f"Python {steps / python:>7,.0f}, with clang {steps / both:>6,.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", nargs="*", default=ENTRY_POINTS)
    parser.add_argument("--program", default="box2d", choices=[p.name for p in catalogue.TRAIN])
    parser.add_argument("--steps", type=int, default=30_000)
    arguments = parser.parse_args()
    clang, program = toolchain.find(), catalogue.PROGRAMS[arguments.program]
    for name in arguments.environments:
        is_inlining = name.startswith("Inlining")
        corpus = build.corpus(program, clang, 1, build.SIZE_FLAGS if is_inlining else SPEED_FLAGS)
        with gymnasium.make(f"compiler_rl:{name}", data_path=corpus.path) as env:
            if not is_inlining:
                play(env, arguments.steps)  # Fills the cache with the functions that are cut out.
            measure(name, env, arguments.steps)
            measure(f"{name}, NetworkInputs", NetworkInputs(env), arguments.steps)


if __name__ == "__main__":
    main()
