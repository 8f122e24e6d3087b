"""Every agent on the real compiler, at an equal budget.

    python benchmarks/agents.py                                  # 20 CPU-minutes each
    python benchmarks/agents.py --cpu_seconds 20 inlining/dqn    # a quick look

A problem's agents share one warm start, which their budget does not pay for. They train on some of
the train programs and are scored on another. No test program is used. The agents that imitate are
shown what `tune` finds on those programs, or for priority the rule `most-used-first`.
"""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import gin

import compiler_rl
from compiler_rl import configuration
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.errors import Error
from compiler_rl.llvm import toolchain
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.regalloc.priority import RegallocPriority
from compiler_rl.programs import build, catalogue
from compiler_rl.reports import table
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
    train: Sequence[str]
    held_out: str
    bindings: Sequence[str] = ()


CONTESTS = {
    "inlining": Contest(
        ("ppo", "vpg", "dqn", "sac", "dac", "es", "bc_max"), ("box2d", "re2", "lua"), "marisa"
    ),
    "regalloc_priority": Contest(
        (
            "ppo",
            "vpg",
            "sac",
            "ddpg",
            "td3",
            "td3_energy",
            "td3_information",
            "td3fd",
            "dac",
            "ddpg_her",
        ),
        ("box2d", "c-ares", "lua"),
        "re2",
        ("RegallocPriority.objective = 'size'",),
    ),
}
IMITATORS = ("dac", "td3fd")
TUNE_MINUTES = 1  # For each program's demonstrations.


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


class Arena:
    """A problem's programs, of which the last is held out, and its warm start."""

    def __init__(self, problem: str, executor: LocalExecutor, folder: Path, seed: int) -> None:
        self.problem, self.executor, self.seed = problem, executor, seed
        self.contest, self.folder = CONTESTS[problem], folder / problem
        self.corpora = [
            build.corpus(
                catalogue.PROGRAMS[each], executor.toolchain, executor.workers, build.SIZE_FLAGS
            )
            for each in (*self.contest.train, self.contest.held_out)
        ]

    def collector(self, agent: str, bindings: Sequence[str] = ()) -> Collector:
        gin.clear_config()
        held_out = f"Validation.programs = [{self.corpora[-1].name!r}]"
        configuration.load(
            [f"{self.problem}/{agent}.gin"], [held_out, *self.contest.bindings, *bindings]
        )
        collector = configuration.collector(configuration.problem(self.problem), self.executor)
        # The default compiles are cached, so the first agent must not be the one to pay for them.
        for corpus in self.corpora:
            collector.problem.evaluate(corpus, None, collector)
        return collector

    @functools.cached_property
    def warm_start(self) -> PortablePolicy:
        collector = self.collector("ppo")
        starter = Starter(self.corpora[:-1], collector, self.seed, Budget(), Settings.from_gin())
        return starter.fresh(None, lambda result: None).policy()

    @functools.cached_property
    def demonstrations(self) -> list[str]:
        gin.clear_config()
        traces, workers = [], self.executor.workers
        for corpus in self.corpora[:-1]:
            shown: Policy | Path = RegallocPriority().rules()["most-used-first"]
            if self.problem == "inlining":
                shown = compiler_rl.tune(
                    corpus.path, self.folder / corpus.name, policy="default", minutes=TUNE_MINUTES,
                    options=False, allocation=False, num_workers=workers,
                ).path  # fmt: skip
            traces.append(str(self.folder / f"{corpus.name}.trace"))
            compiler_rl.collect_traces(
                corpus.path, traces[-1], policy=shown, problem=self.problem,
                gin_bindings=self.contest.bindings, num_workers=workers,
            )  # fmt: skip
        return traces

    def run(
        self,
        agent: str,
        root_dir: Path,
        seconds: float,
        bindings: Sequence[str] = (),
        start: Policy | None = None,
        minutes: float | None = None,
    ) -> Summary:
        if agent in IMITATORS:
            bindings = [f"Demonstrations.traces = {self.demonstrations}", *bindings]
        start = start or self.warm_start
        meter = Meter(self.executor)
        collector = dataclasses.replace(self.collector(agent, bindings), executor=meter)
        budget = Budget(minutes) if minutes else cpu_budget(seconds, meter)
        return train(root_dir, self.corpora, collector, budget, seed=self.seed, warm_start=start)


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
    parser.add_argument("--cpu_seconds", type=float, default=1200, help="For each agent.")
    parser.add_argument("--minutes", type=float, help="Instead of --cpu_seconds.")
    parser.add_argument("--num_workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gin_bindings", action="append", default=[])
    options = parser.parse_args()
    if unknown := set(options.agents) - set(names):
        parser.error(f"unknown agents: {', '.join(sorted(unknown))}")
    rows = []
    with (
        LocalExecutor(toolchain.find(), options.num_workers) as executor,
        scratch.directory() as folder,
    ):
        arena = functools.cache(lambda problem: Arena(problem, executor, folder, options.seed))
        for number, name in enumerate(options.agents):
            problem, agent = name.split("/")
            budget = (folder / str(number), options.cpu_seconds)
            try:
                summary = arena(problem).run(
                    agent, *budget, options.gin_bindings, minutes=options.minutes
                )
                rows.append({"agent": name, **row(summary)})
            except Error as error:
                rows.append({"agent": name, "failure": str(error).splitlines()[0]})
            print(rows[-1], file=sys.stderr)
    print(table.format_rows(rows))


if __name__ == "__main__":
    main()
