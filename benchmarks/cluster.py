"""What Dask costs.

    python benchmarks/cluster.py compare CORPUS... --iterations 20   # or --minutes 10 --seeds 3
    python benchmarks/cluster.py start CORPUS...

`compare` trains in three ways. `start` lists a sample of modules over and over as one large corpus,
and times the first episode of train_distributed on it. (Were this file distributed.py, it would
hide Dask's.) training_cost.py estimates how large a cluster one learner can serve.
Both start from an empty cache, which has no plugin, so their episodes go through the channel.
"""

import argparse
import contextlib
import itertools
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import gin
import psutil

from compiler_rl import configuration
from compiler_rl.collect import local
from compiler_rl.collect.cluster import loopback
from compiler_rl.collect.cluster.executor import DaskExecutor
from compiler_rl.collect.cluster.settings import Cluster
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.executor import Executor
from compiler_rl.corpus import corpus
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.inlining import Inlining
from compiler_rl.storage import files, scratch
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
    commands = {each.__name__: each for each in (compare, start)}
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
    parser.add_argument("--sample", type=int, default=60, help="different modules to list")
    parser.add_argument("--modules", type=int, default=30_000, help="modules to list")
    arguments = parser.parse_args()
    if not arguments.minutes:
        arguments.iterations = arguments.iterations or 20
    with scratch.directory() as folder:
        commands[arguments.command](arguments, corpus.open_corpora(arguments.corpora), folder)


if __name__ == "__main__":
    main()
