"""How well the inlining reward agrees with real links.

    python benchmarks/reward.py marisa:x86-64 --lto full none

It explores as training does, with many moves in each build, and notes what each move earned. It
then makes each of those moves alone, and links the program.
"""

import argparse
import itertools
import random
from collections.abc import Iterator

import numpy as np

from compiler_rl.advisors.plugin import library
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.collect.local import LocalExecutor
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import ModuleResult, Play, Rollout
from compiler_rl.problems.inlining import Inlining, image
from compiler_rl.problems.inlining.exploration import Base, Variation
from compiler_rl.problems.inlining.measurement import Move
from compiler_rl.problems.inlining.reward import MOST_LEADERS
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

    def moves(self, count: int) -> Iterator[tuple[float, int]]:
        """For a sample of moves, each one's reward among the others, and what it saves alone."""
        found: list[tuple[float, str, Move]] = []
        for name in self._corpus.episodes:
            plays = [Play(policy=self._network, seed=n, for_moves=True) for n in range(ROLLOUTS)]
            result = self._play(name, *self._collector.problem.explore(plays))
            moves = [move for each in result.rollouts for move in each.measurement.moves or ()]
            rewards = (r for each in self._reward.assign(result)[1:] for r in each.rewards)
            for move in moves:
                share, *_ = itertools.islice(rewards, len(move.leaders[:MOST_LEADERS]))
                found.append((share * len(move.leaders), name, move))
        for earned, name, move in random.Random(0).sample(found, min(count, len(found))):
            yield earned, self._saved_by(name, move)

    def _saved_by(self, name: str, move: Move) -> int:
        greedy = self._greedy[name]
        alone = Variation.making(Base(self._network, greedy.measurement, *greedy.episodes), [move])
        (rollout,) = self._play(name, Play(policy=alone, keep_object=True, for_moves=True)).rollouts
        return self._bytes - self._linked(name, rollout)

    def _play(self, name: str, *plays: Play) -> ModuleResult:
        request = Request(self._corpus, name, plays, with_sources=True)
        return self._collector.submit(request).result()

    def _linked(self, name: str, rollout: Rollout) -> int:
        if name == LINK:
            return rollout.measurement.flash_bytes
        objects = {at: each.object or b"" for at, each in (self._greedy | {name: rollout}).items()}
        return image.link(self._corpus, objects, Play(record=False), self._collector).flash_bytes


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
            moves = Trial(corpus, Collector(Inlining(), executor), network).moves(options.moves)
            earned, saved = np.array([*moves]).T
        print(
            f"{options.cell}, LTO {lto}: correlation {np.corrcoef(earned, saved)[0, 1]:.3f} over "
            f"{len(saved)} moves; the median error is {np.median(abs(earned - saved)):.1f} bytes"
        )


if __name__ == "__main__":
    main()
