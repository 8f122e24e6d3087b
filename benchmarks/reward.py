"""How well the inlining reward agrees with real links.

    python benchmarks/reward.py marisa:x86-64 --lto full none

It explores as training does, with many moves in each build, and notes what each move earned. It
then makes each of those moves alone, and links the program.
"""

import argparse
import collections
import itertools
from collections.abc import Iterator

import numpy as np

from compiler_rl.advisors.plugin import library
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.credit.comparison import Built
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import ModuleResult, Play, Rollout
from compiler_rl.problems.inlining import Inlining, image
from compiler_rl.problems.inlining.exploration import Variation
from compiler_rl.programs import executable

ROLLOUTS = 4


class Trial:
    def __init__(self, corpus: Corpus, collector: Collector, network: PortablePolicy) -> None:
        self._corpus, self._collector, self._network = corpus, collector, network
        self._reward = collector.problem.reward([corpus], collector)
        self._greedy = {}
        for name in corpus.episodes:
            result = self._play(name, Play(policy=network, keep_object=True, is_base=True))
            self._reward.assign(result)  # For the census.
            self._greedy[name] = result.rollouts[0]
        self._bytes = self._linked(*next(iter(self._greedy.items())))

    def moves(self) -> Iterator[tuple[float, int]]:
        """For each move, its reward among the others, and the bytes that it saves alone."""
        for seed, name in enumerate(itertools.cycle(self._corpus.episodes)):
            seeds = range(seed * ROLLOUTS, (seed + 1) * ROLLOUTS)
            sampled = [Play(policy=self._network, seed=each) for each in seeds]
            result = self._play(name, *self._collector.problem.explore(sampled))
            first, *varied = (Built(each.measurement.stages, {}) for each in result.rollouts)
            for built, episode in zip(varied, self._reward.assign(result)[1:], strict=False):
                for steps in _by_move(first, built):
                    own, earned = np.array(steps).T
                    yield episode.rewards[earned].sum(), self._saved_by(name, own)

    def _saved_by(self, name: str, steps: np.ndarray) -> int:
        alone = Variation.flipping(self._greedy[name].measurement, self._network, steps.tolist())
        (rollout,) = self._play(name, Play(policy=alone, keep_object=True)).rollouts
        return self._bytes - self._linked(name, rollout)

    def _play(self, name: str, *plays: Play) -> ModuleResult:
        request = Request(self._corpus, name, plays, with_sources=True)
        return self._collector.submit(request).result()

    def _linked(self, name: str, rollout: Rollout) -> int:
        if name == LINK:
            return rollout.measurement.flash_bytes
        objects = {at: each.object or b"" for at, each in (self._greedy | {name: rollout}).items()}
        return image.link(self._corpus, objects, Play(record=False), self._collector).flash_bytes


def _by_move(first: Built, varied: Built) -> list[list[tuple[int, int]]]:
    """For each callee, the numbers in both builds of the decisions that differ."""
    moves = collections.defaultdict(list)
    for site, numbers in varied.numbers.items():
        for old, new in zip(first.numbers.get(site, ()), numbers, strict=False):
            if first.decisions[old].answer != varied.decisions[new].answer:
                moves[site[2]].append((old, new))
    return list(moves.values())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cell", metavar="PROGRAM:TARGET")
    parser.add_argument("--lto", nargs="+", choices=executable.LTO_KINDS, default=["full"])
    parser.add_argument("--policy_path", default="pretrained-ir")
    parser.add_argument("--moves", type=int, default=200)
    options = parser.parse_args()
    clang, network = toolchain.find(None), locate.load_network(options.policy_path)
    for lto in options.lto:
        corpus = executable.named(options.cell, clang, lto).corpus(1)
        with LocalExecutor(clang, 1, library.find) as executor:
            moves = Trial(corpus, Collector(Inlining(), executor), network).moves()
            earned, saved = np.array([*itertools.islice(moves, options.moves)]).T
        print(
            f"{options.cell}, LTO {lto}: correlation {np.corrcoef(earned, saved)[0, 1]:.3f} over "
            f"{len(saved)} moves; the median error is {np.median(abs(earned - saved)):.1f} bytes"
        )


if __name__ == "__main__":
    main()
