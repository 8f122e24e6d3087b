"""What Dask costs, and how large a cluster one learner can feed on.

    python benchmarks/cluster.py compare CORPUS... --iterations 20   # or --minutes 10 --seeds 3
    python benchmarks/cluster.py replay CORPUS... --policy runs/mine
    python benchmarks/cluster.py start CORPUS...

`compare` trains in three ways. `replay` compiles a sample of modules once, lists them over and over
as one large corpus, and trains on that with the compiles replayed. `start` times the first episode
of train_distributed on such a corpus. (Were this file distributed.py, it would hide Dask's.)
"""

import argparse
import contextlib
import dataclasses
import itertools
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import gin
import psutil
from cluster_replay import ROLLOUTS, ReplayedInlining

from compiler_rl import configuration
from compiler_rl.collect import local
from compiler_rl.collect.cluster import loopback
from compiler_rl.collect.cluster.executor import DaskExecutor
from compiler_rl.collect.cluster.settings import Cluster
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.executor import Executor
from compiler_rl.corpus import corpus
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.episode import ModuleResult, Play
from compiler_rl.problems.inlining import Inlining
from compiler_rl.storage import files, scratch
from compiler_rl.training.collection.batches import Batches, RequestBatch
from compiler_rl.training.collection.streaming import Streaming
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.settings import Settings
from compiler_rl.training.train import streaming_batches, train

# On Dask or not, the gin file, streaming or not. Both train_locally compile the very same episodes.
# TensorFlow's warming up is charged to the first way, so Dask is not flattered.
WAYS: dict[str, tuple[bool, str, bool]] = {
    "train_locally on Dask": (True, "inlining/ppo.gin", False),
    "train_distributed": (True, "inlining/distributed_ppo.gin", True),
    "train_locally": (False, "inlining/ppo.gin", False),
}


def tree_seconds(root: psutil.Process) -> float:
    """The CPU time of `root` and all its descendants, living or reaped."""
    total = 0.0
    for each in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def dask_seconds() -> float:
    """Of the local cluster's process, which holds the scheduler and the Dask worker."""
    children = psutil.Process().children()
    return sum(sum(c.cpu_times()[:2]) for c in children if loopback.__name__ in c.cmdline())


@dataclasses.dataclass
class Sample:
    """Clocks and running totals as an iteration takes its batch."""

    wall: float = dataclasses.field(default_factory=time.monotonic)
    learner: float = dataclasses.field(default_factory=time.process_time)
    dask: float = dataclasses.field(default_factory=dask_seconds)
    megabytes: float = dataclasses.field(
        default_factory=lambda: psutil.Process().memory_info().rss / 2**20
    )
    modules: list[str] = dataclasses.field(default_factory=list)
    decisions: int = 0


class Sampled:
    """Streaming batches that leave a sample of each iteration in `samples`."""

    repeats_exactly = False

    def __init__(self) -> None:
        self.samples: list[Sample] = []

    def __call__(self, collector: Collector, request: RequestBatch, first: int) -> Batches:
        self._batches = streaming_batches(Settings.from_gin())(collector, request, first)
        return self

    def next(self, version: int, last: int | None) -> list[ModuleResult]:
        results = self._batches.next(version, None)  # The queue stays full to the end.
        decisions = sum(len(e) for r in results for each in r.rollouts for e in each.episodes)
        self.samples.append(Sample(modules=[r.name for r in results], decisions=decisions))
        return results

    def statistics(self) -> Mapping[str, float]:
        return self._batches.statistics()

    def close(self) -> None:
        self._batches.close()


@contextlib.contextmanager
def open_executor(
    tools: Toolchain, workers: int, on_dask: bool, **settings: float
) -> Iterator[Executor]:
    if on_dask:
        with (
            loopback.cluster(tools, workers) as scheduler,
            DaskExecutor(tools, scheduler, Cluster(**settings)) as remote,
        ):
            yield remote
    else:
        with local.LocalExecutor(tools, workers) as executor:
            yield executor


def compare(arguments: argparse.Namespace, corpora: Sequence[corpus.Corpus], folder: Path) -> None:
    tools, me = corpus.toolchain_for(corpora), psutil.Process()
    policy = locate.load(arguments.policy, "inlining")
    print("way | seed | episodes | dropped | CPU-s | in clang | per CPU-s | per s | last gain")
    for seed, name in itertools.product(range(arguments.seeds), arguments.way or WAYS):
        on_dask, gin_file, streams = WAYS[name]
        gin.clear_config()
        configuration.load([gin_file], [])
        os.environ["COMPILER_RL_CACHE"] = str(folder / f"cache {name} {seed}")
        before, budget = tree_seconds(me), Budget(arguments.minutes, arguments.iterations)
        with open_executor(tools, arguments.workers, on_dask) as executor:
            summary = train(
                folder / f"{name} {seed}",
                corpora,
                Collector(Inlining(), executor),
                budget,
                seed=seed,
                warm_start=policy,
                make_batches=streaming_batches(Settings.from_gin()) if streams else None,
            )
            seconds = tree_seconds(me) - before
        print(
            f"{name} | {seed} | {summary.episodes} | {summary.dropped_episodes} | {seconds:.1f} | "
            f"{summary.compiler_seconds / seconds:.1%} | {summary.episodes / seconds:.2f} | "
            f"{summary.episodes / budget.elapsed():.2f} | {summary.last_gain:z.2%}",
            flush=True,
        )


def repeat(
    corpora: Sequence[corpus.Corpus], sample: int, count: int, folder: Path
) -> corpus.Corpus:
    """A corpus of `count` links to `sample` random modules. Module `i/j` is a copy of `0/j`."""
    modules = [each.path / name for each in corpora for name in each.modules]
    chosen = random.Random(0).sample(modules, min(sample, len(modules)))
    names = []
    for index in range(count):
        copy, original = divmod(index, len(chosen))
        names.append(f"{copy}/{original}")
        (folder / str(copy)).mkdir(parents=True, exist_ok=True)
        for suffix in (".bc", ".cmd"):
            (folder / f"{names[-1]}{suffix}").symlink_to(f"{chosen[original]}{suffix}")
    files.write_json(folder / corpus.DESCRIPTION, {"modules": names, "has_thinlto": False})
    listed = corpus.open_corpus(folder)
    print(f"{count:,} modules, {sum(map(listed.bitcode_bytes, names)) / 2**30:.1f} GiB of bitcode")
    return listed


def replay(arguments: argparse.Namespace, corpora: Sequence[corpus.Corpus], folder: Path) -> None:
    tools, policy = corpus.toolchain_for(corpora), locate.load(arguments.policy, "inlining")
    if policy is None:
        sys.exit("replay needs a --policy to record episodes with.")
    listed = repeat(corpora, arguments.sample, arguments.modules, folder / "corpus")
    os.environ["COMPILER_RL_CACHE"] = str(folder / "recordings")
    modules = Streaming().modules_per_worker * arguments.cores
    # The batch of a cluster of that many cores. As on one, nearly every task fetches its files.
    bindings = [f"Batching.modules={modules}", *arguments.gin_bindings]
    configuration.load(["inlining/distributed_ppo.gin"], bindings)
    sampled = Sampled()
    with open_executor(tools, arguments.workers, True, cache_megabytes=0.001) as executor:
        collector = Collector(ReplayedInlining(), executor)
        plays = [Play(policy=policy, seed=seed) for seed in range(ROLLOUTS)]
        originals = (Request(listed, name, plays) for name in listed.modules if name[:2] == "0/")
        cost = {
            Path(result.name).name: result.compiler_seconds + result.worker_seconds
            for result in collector.stream(originals)
        }
        budget = Budget(arguments.minutes, arguments.iterations)
        train(folder / "run", [listed], collector, budget, warm_start=policy, make_batches=sampled)
    first, *rest = sampled.samples[1:]  # The first update compiles the training step.
    decisions = sum(sample.decisions for sample in rest)
    compiling = sum(cost[Path(name).name] for sample in rest for name in sample.modules)
    learner, dask = rest[-1].learner - first.learner, rest[-1].dask - first.dask
    wall = rest[-1].wall - first.wall
    print(f"{decisions:,} decisions of {modules * len(rest):,} tasks in {wall:.0f} s")
    print(f"Compiling them took {compiling:.0f} CPU-s: {decisions / compiling:,.0f} per CPU-s")
    for name, seconds in (("learner", learner), ("Dask", dask), ("both", learner + dask)):
        print(
            f"{name}: {seconds:.1f} CPU-s, {decisions / seconds:,.0f} decisions per CPU-s, "
            f"enough for {compiling / seconds:.0f} compile cores"
        )
    print("Learner's MiB by iteration:", *(f"{each.megabytes:.0f}" for each in sampled.samples))


def start(arguments: argparse.Namespace, corpora: Sequence[corpus.Corpus], folder: Path) -> None:
    listed = repeat(corpora, arguments.sample, arguments.modules, folder / "corpus")
    command = [sys.executable, "-m", "compiler_rl", "train_distributed"]
    command += [f"--data_path={listed.path}", f"--root_dir={folder / 'run'}"]
    command += [f"--num_workers={arguments.workers}"]
    begin, environment = time.monotonic(), {**os.environ, "COMPILER_RL_CACHE": str(folder)}
    with process.child(command, env=environment, stderr=subprocess.DEVNULL) as learner:
        while not any(folder.glob("results/*/*")):  # The warm start's episodes are cached.
            if learner.poll() is not None:
                sys.exit(process.describe_exit("train_distributed", learner.returncode))
            time.sleep(0.1)
        seconds = tree_seconds(psutil.Process(learner.pid))
    print(f"First episode done after {time.monotonic() - begin:.1f} s and {seconds:.1f} CPU-s")


def main() -> None:
    commands = {each.__name__: each for each in (compare, replay, start)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--policy", default="default", help="to start from")
    parser.add_argument("--iterations", type=int, help="20 if no budget is given")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--way", choices=WAYS, action="append", help="to compare; default: all")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--workers", type=int, default=local.available_cores())
    parser.add_argument("--sample", type=int, default=60, help="modules to record")
    parser.add_argument("--modules", type=int, default=30_000, help="modules to list")
    parser.add_argument("--cores", type=int, default=100, help="of the cluster that replay mimics")
    parser.add_argument("--gin_bindings", action="append", default=[], help="for replay")
    arguments = parser.parse_args()
    if not arguments.minutes:
        arguments.iterations = arguments.iterations or 20
    with scratch.directory() as folder:
        commands[arguments.command](arguments, corpus.open_corpora(arguments.corpora), folder)


if __name__ == "__main__":
    main()
