"""How many builds the search for inlining decisions needs, with a learned model and without.

    python benchmarks/guesses.py re2 openfbx:cortex-m4 [--policy_path pretrained-ir]

It searches from the heuristic, from the policy's decisions alone, and with its guesses too. The
gain to reach is 80% of what the search from the heuristic has at its end.
"""

import argparse
import dataclasses
from pathlib import Path

import compiler_rl
from compiler_rl.binary.inspection import NO_BOUND
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate, regret
from compiler_rl.policy.interface import Policy
from compiler_rl.programs import executable
from compiler_rl.search.folder import Folder
from compiler_rl.storage import scratch

SHARE = 0.8


def savings(corpus: Path, policy: Policy | str, iterations: int) -> list[float]:
    """After each experiment. A stretch without any gain counts as two at the most."""
    with scratch.directory() as parent:
        folder = parent / "tuned"
        compiler_rl.tune(
            corpus,
            folder,
            policy=policy,
            num_iterations=iterations,
            max_stack_growth=NO_BOUND,
            options=False,
            merging=False,
            allocation=False,
            num_workers=1,
        )
        return [each.saved for each in Folder(folder).load_state().curve if each.lever != "result"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="+", metavar="PROGRAM:TARGET")
    parser.add_argument("--policy_path", default="pretrained-ir")
    parser.add_argument("--iterations", type=int, default=24)
    options = parser.parse_args()
    network = locate.load_network(options.policy_path)
    silent = dataclasses.replace(network, metadata={**network.metadata, regret.KEY: False})
    starts: dict[str, Policy | str] = {
        "heuristic": "default",
        "decisions": silent,
        "guesses": network,
    }
    for cell in options.cells:
        corpus = executable.named(cell, toolchain.find()).corpus(1).path
        curves = {
            name: savings(corpus, start, options.iterations) for name, start in starts.items()
        }
        wanted = SHARE * curves["heuristic"][-1]
        for name, curve in curves.items():
            builds = next((n for n, saved in enumerate(curve, 1) if saved >= wanted), None)
            print(
                f"{cell}, {name}: {builds} builds for {wanted:.2%}, and {curve[-1]:.2%} at the end"
            )


if __name__ == "__main__":
    main()
