"""What training costs beside the compiler, as ratios of CPU time. It takes about two minutes.

    python benchmarks/training_cost.py [CORPUS...]

Without a CORPUS it takes a tenth of the train set's RE2, Abseil, gRPC and Lua, built without LTO.
Extracting those takes another CPU-minute, the first time. There are two parts:

local    A short run of train_locally from the pretrained policy. It gives the compiler's share of
         the CPU time, and the cost of the run's episodes against plain compiles of their modules.
cluster  A sample of modules is compiled once and listed over and over as one large corpus. The
         learner of train_distributed trains on it, through Dask, with the compiles replayed. The
         compiles' recorded CPU time over the learner's is the number of cores that it can serve.

Both leave out the warm start and the first two iterations, in which TensorFlow compiles the
gradient step. Run `compiler-rl setup` first, or the episodes go through the channel.
"""

import argparse
import dataclasses
import functools
import os
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import gin
import psutil
from cluster import open_executor, repeat
from training_cost_profile import Profile
from training_cost_replay import ROLLOUTS, ReplayedInlining

from compiler_rl import configuration
from compiler_rl.advisors import route
from compiler_rl.collect import local
from compiler_rl.collect.cluster import loopback
from compiler_rl.collect.cluster.executor import DaskExecutor
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.corpus import corpus
from compiler_rl.llvm import process, toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.episode import ModuleResult, Play
from compiler_rl.problems.inlining import Inlining
from compiler_rl.programs import build, catalogue
from compiler_rl.storage import scratch
from compiler_rl.training.collection.batches import OrderedBatches, RequestBatch
from compiler_rl.training.collection.streaming import Streaming
from compiler_rl.training.loop import BatchesFactory
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.settings import Settings
from compiler_rl.training.train import streaming_batches, train

WARM_UP = 2  # Iterations.
# Start-up is not measured, so it is kept short.
QUICK_START = ("Training.warm_start_modules=4", "Validation.max_modules=2")


@dataclasses.dataclass(frozen=True)
class Task:
    program: str
    module: str
    rollouts: int
    decisions: int
    compiler_seconds: float
    worker_seconds: float

    @classmethod
    def of(cls, result: ModuleResult) -> Self:
        decisions = sum(len(episode) for each in result.rollouts for episode in each.episodes)
        seconds = (result.compiler_seconds, result.worker_seconds)
        return cls(result.program, result.name, len(result.rollouts), decisions, *seconds)


class Watched:
    """Batches that read `clocks` as each iteration starts, and once more after the last."""

    def __init__(self, make: BatchesFactory, clocks: Callable[[], Mapping[str, float]]) -> None:
        self._make, self._clocks = make, clocks
        self._readings: list[Mapping[str, float]] = []
        self._tasks: list[list[Task]] = []

    def __call__(self, collector: Collector, request: RequestBatch, first: int) -> Self:
        self._batches = self._make(collector, request, first)
        self.repeats_exactly = self._batches.repeats_exactly
        return self

    def next(self, version: int, last: int | None) -> list[ModuleResult]:
        self._readings.append(self._clocks())
        results = self._batches.next(version, None)  # The queue stays full to the end.
        self._tasks.append([*map(Task.of, results)])
        return results

    def statistics(self) -> Mapping[str, float]:
        return self._batches.statistics()

    def close(self) -> None:
        self._readings.append(self._clocks())
        self._batches.close()

    def tasks(self) -> list[Task]:
        return [task for batch in self._tasks[WARM_UP:] for task in batch]

    def seconds(self) -> dict[str, float]:
        first = self._readings[WARM_UP]
        return {name: seconds - first[name] for name, seconds in self._readings[-1].items()}


def local_run(
    arguments: argparse.Namespace, corpora: Sequence[corpus.Corpus], folder: Path
) -> None:
    tools = corpus.toolchain_for(corpora)
    configure("inlining/ppo.gin", *arguments.gin_bindings)
    ordered = functools.partial(OrderedBatches, batching=Settings.from_gin().batching)
    watched = Watched(ordered, lambda: {"learner": time.process_time()})
    with local.LocalExecutor(tools, arguments.workers) as executor:
        train(
            folder / "local",
            corpora,
            Collector(Inlining(), executor),
            Budget(None, WARM_UP + arguments.iterations),
            warm_start=locate.load(arguments.policy, "inlining"),
            make_batches=watched,
        )
    tasks, learner = watched.tasks(), watched.seconds()["learner"]
    compiler = sum(task.compiler_seconds for task in tasks)
    workers = sum(task.worker_seconds for task in tasks)
    total = compiler + workers + learner

    @functools.cache
    def plain_seconds(program: str, name: str) -> float:
        module, paths = next(each for each in corpora if each.name == program).load(name)
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        process.run(module.command(tools.clang, paths, Path(os.devnull)), timeout=600)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start

    plain = sum(task.rollouts * plain_seconds(task.program, task.module) for task in tasks)
    print(f"Local: {sum(task.decisions for task in tasks):,} decisions in {total:.0f} CPU-s")
    print(
        f"  An episode against a plain compile: {(compiler + workers) / plain:.2f} "
        f"(the compiler alone {compiler / plain:.2f})"
    )
    print(
        f"  The compiler's share of the CPU time: {compiler / total:.1%} "
        f"(workers {workers / total:.1%}, learner {learner / total:.1%})",
        flush=True,
    )


def cluster_run(
    arguments: argparse.Namespace, corpora: Sequence[corpus.Corpus], folder: Path
) -> None:
    tools, policy = corpus.toolchain_for(corpora), locate.load(arguments.policy, "inlining")
    listed = repeat(corpora, arguments.sample, arguments.modules, folder / "corpus")
    batch = f"Batching.modules={Streaming().modules_per_worker * arguments.cores}"
    configure("inlining/distributed_ppo.gin", batch, *arguments.gin_bindings)
    # As on a large cluster, nearly every task fetches its files.
    with open_executor(tools, arguments.workers, True, cache_megabytes=0.001) as executor:
        assert isinstance(executor, DaskExecutor)
        collector = Collector(ReplayedInlining(recordings=folder / "recordings"), executor)
        plays = [Play(policy=policy, seed=seed) for seed in range(ROLLOUTS)]
        originals = (Request(listed, name, plays) for name in listed.modules if name[:2] == "0/")
        cost = {
            Path(result.name).name: result.compiler_seconds + result.worker_seconds
            for result in collector.stream(originals)
        }
        profile = Profile(executor)
        watched = Watched(
            streaming_batches(Settings.from_gin()),
            lambda: {**profile.seconds(), "Dask": dask_seconds()},
        )
        with profile.watching():
            budget = Budget(None, WARM_UP + arguments.cluster_iterations)
            run = folder / "cluster"
            train(run, [listed], collector, budget, warm_start=policy, make_batches=watched)
    parts, tasks = watched.seconds(), watched.tasks()
    dask, decisions = parts.pop("Dask"), sum(task.decisions for task in tasks)
    compiling, learner = sum(cost[Path(task.module).name] for task in tasks), sum(parts.values())
    print(f"Cluster: {decisions:,} decisions, which take {compiling:.0f} CPU-s to compile")
    print(f"  Cores that one core of Dask's scheduler and worker can serve: {compiling / dask:.0f}")
    print(f"  Cores that one core of the learner can serve: {compiling / learner:.0f}")
    for name, seconds in parts.items():
        print(
            f"    {seconds / learner:4.0%} {1e6 * seconds / decisions:5.2f} µs a decision: {name}"
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"  The learner's peak memory: {peak:.1f} GiB", flush=True)


def configure(gin_file: str, *bindings: str) -> None:
    gin.clear_config()
    configuration.load([gin_file], [*QUICK_START, *bindings])


def dask_seconds() -> float:
    """The CPU time of the local cluster's process, which holds the scheduler and the worker."""
    children = psutil.Process().children()
    return sum(sum(c.cpu_times()[:2]) for c in children if loopback.__name__ in c.cmdline())


def thinned_train_set(workers: int) -> list[corpus.Corpus]:
    programs = (catalogue.PROGRAMS[name] for name in ("re2", "abseil", "grpc", "lua"))
    thinned = (dataclasses.replace(each, every=10 * each.every) for each in programs)
    return [build.corpus(each, toolchain.find(), workers) for each in thinned]


def main() -> None:
    parts = {"local": local_run, "cluster": cluster_run}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpora", type=Path, nargs="*")
    parser.add_argument("--part", choices=parts, action="append", help="default: both")
    parser.add_argument("--policy", default="pretrained", help="the network to start from")
    parser.add_argument("--workers", type=int, default=local.available_cores())
    parser.add_argument("--iterations", type=int, default=4, help="measured in the local run")
    parser.add_argument("--cluster_iterations", type=int, default=2, help="measured on the cluster")
    parser.add_argument("--sample", type=int, default=34, help="modules to record")
    parser.add_argument("--modules", type=int, default=30_000, help="modules to list")
    parser.add_argument("--cores", type=int, default=150, help="sets the cluster's batch size")
    parser.add_argument("--gin_bindings", action="append", default=[])
    arguments = parser.parse_args()
    corpora = (
        corpus.open_corpora(arguments.corpora)
        if arguments.corpora
        else thinned_train_set(arguments.workers)
    )
    plugin = route.plugin_for(corpus.toolchain_for(corpora).clang)
    print(f"Inlining episodes go through the {'plugin' if plugin else 'channel'}.")
    with scratch.directory() as folder:
        for name in arguments.part or parts:
            parts[name](arguments, corpora, folder)


if __name__ == "__main__":
    main()
