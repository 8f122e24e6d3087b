"""Every agent on the real compiler, at an equal budget.

    python benchmarks/agents.py                                  # 5 minutes on 2 workers each
    python benchmarks/agents.py --cpu_seconds 20 inlining/dqn    # for a busy machine

A problem's agents share one warm start, which their budget does not pay for. They train on some of
the train programs and are scored on another. No test program is used.
"""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import gin

from compiler_rl import configuration
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error
from compiler_rl.evaluate import table
from compiler_rl.llvm import toolchain
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.programs import build, catalogue
from compiler_rl.storage import scratch
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.run.meter import Meter
from compiler_rl.training.run.summary import Summary
from compiler_rl.training.settings import Settings
from compiler_rl.training.start import Starter
from compiler_rl.training.train import train


@dataclasses.dataclass(frozen=True)
class Contest:
    agents: Sequence[str]
    flags: Sequence[str]
    train: Sequence[str]
    held_out: str


CONTESTS = {
    "inlining": Contest(
        ("ppo", "vpg", "dqn", "sac", "dac", "es", "bc_max"),
        build.SIZE_FLAGS,
        ("box2d", "re2", "lua"),
        "marisa",
    ),
    "regalloc_priority": Contest(
        ("ppo", "vpg", "sac", "ddpg", "td3", "td3fd", "dac", "ddpg_her"),
        ("-O2", "-DNDEBUG"),
        ("box2d", "c-ares", "lua"),
        "re2",
    ),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class CpuBudget(Budget):
    seconds: float
    used: Callable[[], float]

    def share_used(self, iterations: int = 0, reserve_seconds: float = 0.0) -> float:
        return min(self.used() / self.seconds, 1.0)


def cpu_budget(seconds: float, meter: Meter) -> CpuBudget:
    """Of the learner, and of all tasks that pass through `meter`."""
    spent = Summary(problem="", seed=0)
    tick = meter.clock_for(spent, Budget())

    def used() -> float:
        tick()
        return spent.cpu_seconds

    return CpuBudget(seconds=seconds, used=used)


@functools.cache
def prepare(
    problem: str, executor: LocalExecutor, seed: int
) -> tuple[list[Corpus], Collector, PortablePolicy]:
    """The programs, of which the last is held out, their collector and the warm start."""
    contest = CONTESTS[problem]
    gin.clear_config()
    configuration.load([f"{problem}/ppo.gin"], [])
    corpora = [
        build.corpus(catalogue.PROGRAMS[each], executor.toolchain, executor.workers, contest.flags)
        for each in (*contest.train, contest.held_out)
    ]
    collector = configuration.collector(configuration.problem(problem), executor)
    # The default compiles are cached, so the first agent must not be the one to pay for them.
    collector.problem.evaluate(corpora[-1], None, collector)
    starter = Starter(corpora[:-1], collector, seed, Budget(), Settings.from_gin())
    learner = starter.fresh(None, lambda result: None)
    return corpora, collector, learner.policy()


def run(name: str, executor: LocalExecutor, root_dir: Path, options: argparse.Namespace) -> Summary:
    corpora, collector, warm_start = prepare(name.partition("/")[0], executor, options.seed)
    gin.clear_config()
    bindings = [f"Validation.programs = [{corpora[-1].name!r}]", *options.gin_bindings]
    configuration.load([f"{name}.gin"], bindings)
    meter = Meter(executor)
    budget = Budget(options.minutes)
    if options.cpu_seconds:
        budget = cpu_budget(options.cpu_seconds, meter)
    collector = dataclasses.replace(collector, executor=meter)
    return train(root_dir, corpora, collector, budget, seed=options.seed, warm_start=warm_start)


def row(summary: Summary) -> dict[str, str]:
    return {
        "warm start": f"{summary.warm_start_gain:z.2%}",
        "last": f"{summary.last_gain:z.2%}",
        "best": f"{summary.best_gain:z.2%}",
        "updates": str(summary.updates),
        "validations": str(len(summary.validations)),
        "CPU seconds": f"{summary.cpu_seconds:.0f}",
    }


def main() -> None:
    names = [f"{problem}/{agent}" for problem, each in CONTESTS.items() for agent in each.agents]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("agents", nargs="*", default=names, help=f"Default: {' '.join(names)}")
    parser.add_argument("--minutes", type=float, default=5.0)
    parser.add_argument("--cpu_seconds", type=float, help="Instead of --minutes.")
    parser.add_argument("--num_workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gin_bindings", action="append", default=[])
    options = parser.parse_args()
    if unknown := set(options.agents) - set(names):
        parser.error(f"unknown agents: {', '.join(sorted(unknown))}")
    rows = []
    with LocalExecutor(toolchain.find(), options.num_workers) as executor:
        for name in options.agents:
            with scratch.directory() as folder:
                try:
                    rows.append(
                        {"agent": name, **row(run(name, executor, folder / "run", options))}
                    )
                except Error as error:
                    rows.append({"agent": name, "failure": str(error).splitlines()[0]})
            print(rows[-1], file=sys.stderr)
    print(table.format_rows(rows))


if __name__ == "__main__":
    main()
