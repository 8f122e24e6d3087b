"""Whether programs still behave the same with every lever forced on.

    python benchmarks/correctness.py [--programs 2000] [--suite_builds 6] [--first_seed 1]

Each seed gives a program: in nine of ten cases C or C++ from our generator, and else csmith's
(apt: csmith and libcsmith-dev). It also chooses x86-64, Cortex-M0, Cortex-M4 or RISC-V, a kind of
LTO and a route. The program is built by plain clang, and again through compiler-rl-cc with random
inlining decisions, the options that `shrink` may choose and, with the plugin, a random recipe for
every function. Both must print the same, and the image must pass the checks of `shrink`. One in
ten is built twice, and must repeat.

The train programs that bring a test suite are built in the same way for x86-64, and must pass it.

Exits with status 1 at any difference. To look into one, give its seed with `--programs 1
--suite_builds 0 --keep FOLDER`. To see the campaign fail, add `--put_back merge-functions`.
"""

import argparse
import collections
import contextlib
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from campaign import levers, suites, trial

from compiler_rl import progress
from compiler_rl.advisors.plugin import library
from compiler_rl.llvm import toolchain
from compiler_rl.storage import scratch


def _test(
    clang: toolchain.Toolchain, given: argparse.Namespace, seed: int, suite: str | None
) -> trial.Outcome:
    with contextlib.ExitStack() as stack:
        name = f"{suite or 'seed'}-{seed}"
        if given.keep:
            (folder := given.keep.absolute() / name).mkdir(parents=True)
        else:
            folder = stack.enter_context(scratch.directory())
        case = suites.prepared(suite, seed, folder) if suite else trial.generated(seed, folder)
        found = case.run(clang, given.put_back, given.policy)
    if found.verdict in (trial.DIFFERENT, trial.INVALID):
        print(f"{name} ({case.way}): {found.verdict}: {found.detail}", flush=True)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--suite_builds", type=int, default=6, help="of each test suite")
    parser.add_argument("--suites", nargs="+", choices=suites.SUITES, default=list(suites.SUITES))
    parser.add_argument("--first_seed", type=int, default=1)
    parser.add_argument("--put_back", choices=levers.WITHDRAWN, help="a withdrawn lever")
    parser.add_argument("--policy", default="", help="a shipped name, for the random results")
    parser.add_argument("--keep", type=Path, help="a new folder for sources, commands and images")
    parser.add_argument("--clang_path")
    parser.add_argument("--num_workers", type=int, default=os.cpu_count())
    given = parser.parse_args()
    clang, first = toolchain.find(given.clang_path), given.first_seed
    library.build(clang)
    jobs = [
        *itertools.product(range(first, first + given.programs), [None]),
        *itertools.product(range(first, first + given.suite_builds), given.suites),
    ]
    kinds = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    refused = 0
    with (
        ThreadPoolExecutor(given.num_workers) as pool,
        progress.bar("Checking", len(jobs), "program") as bar,
    ):
        for found in pool.map(lambda job: _test(clang, given, *job), jobs):
            kinds[found.verdict][found.kind] += 1
            refused += bool(found.refusals)
            bar.update()
    for verdict, counts in sorted(kinds.items()):
        print(f"{counts.total()} {verdict}: {', '.join(f'{n} {k}' for k, n in counts.items())}")
    print(f"For {refused}, the link asked for an exclusion, which was added.")
    return int(not kinds[trial.SAME] or bool(kinds[trial.DIFFERENT] or kinds[trial.INVALID]))


if __name__ == "__main__":
    sys.exit(main())
