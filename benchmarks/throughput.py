"""What two fixed jobs of the learner cost, in CPU time. training_cost.py measures whole runs.

    python benchmarks/throughput.py [learner] [traces]

learner   Reading 30,000 decisions, 300 PPO steps of 4,096, and handing over the weights.
traces    Time and peak memory of `train_bc` on the train set's traces, and on ten times as many.
"""

import argparse
import os
import pickle
import sys
import time

import numpy as np
from commands import compiler_rl, data_flags

from compiler_rl import configuration
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.problems.inlining import Inlining
from compiler_rl.programs import build, catalogue
from compiler_rl.storage import scratch

DECISIONS, STEPS, BATCH = 30_000, 300, 4096
ROLLOUTS = 4  # As in training.


def sampled(corpus: Corpus, clang: toolchain.Toolchain) -> list[Episode]:
    policy = locate.load("pretrained")
    plays = [Play(policy=policy, seed=seed) for seed in range(ROLLOUTS)]
    with LocalExecutor(clang, 1) as executor:
        requests = (Request(corpus, name, plays) for name in corpus.modules)
        results = Collector(Inlining(), executor).stream(requests)
        return [e for result in results for each in result.rollouts for e in each.episodes]


def learner(corpus: Corpus, clang: toolchain.Toolchain) -> None:
    from compiler_rl.agents import PPOAgentConfig
    from compiler_rl.agents.model import Blueprint, Model
    from compiler_rl.traces import trajectories

    recorded = sampled(corpus, clang)
    needed = np.searchsorted(np.cumsum([*map(len, recorded)]), DECISIONS) + 1
    messages = [*map(pickle.dumps, recorded[:needed])]
    configuration.load(["inlining/ppo.gin"], [])
    model = Model(Blueprint.of(locate.load_network("pretrained")), PPOAgentConfig, seed=0)
    random = np.random.default_rng(0)

    def iteration(count: int) -> float:
        start = time.process_time()
        steps = trajectories.concatenate([model.encoder.steps(pickle.loads(m)) for m in messages])
        steps = steps.replace(reward=random.standard_normal(len(steps.reward), np.float32))
        for _ in range(count):
            index = random.integers(DECISIONS, size=BATCH)
            model.train(trajectories.to_rows(steps, index, 4, BATCH // 4))
        pickle.dumps(model.policy())
        return time.process_time() - start

    first = iteration(1)
    print(
        f"An iteration takes {iteration(STEPS):.2f} CPU-s, after {first:.1f} to compile the step."
    )


def traces(corpus: Corpus, clang: toolchain.Toolchain) -> None:
    with scratch.directory() as folder:
        compiler_rl("collect_traces", *data_flags(catalogue.TRAIN), "--output_path", folder / "t")
        for copies in (1, 10):
            flags = [f"--root_dir={folder}/{copies}", *[f"--data_path={folder}/t"] * copies]
            command = [sys.executable, "-m", "compiler_rl", "train_bc", *flags]
            _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
            if status:
                sys.exit("train_bc failed")
            seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
            print(f"train_bc on {copies} x the traces: {seconds:.0f} CPU-s, {megabytes:.0f} MB")


def main() -> None:
    # A child's peak memory starts at its parent's, so `traces` comes before TensorFlow is loaded.
    parts = {part.__name__: part for part in (traces, learner)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    clang = toolchain.find()
    corpus = build.corpus(catalogue.PROGRAMS["re2"], clang, 2)
    for name in parser.parse_args().parts:
        parts[name](corpus, clang)


if __name__ == "__main__":
    main()
