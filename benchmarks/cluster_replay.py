"""For benchmarks/cluster.py: inlining whose compiles are recorded once and then replayed.

It is a module of its own so that workers can import it.
"""

import dataclasses
import itertools

from compiler_rl.corpus.corpus import Module
from compiler_rl.problems.episode import Play, Rollout, Workspace
from compiler_rl.problems.inlining import Inlining
from compiler_rl.storage import cache

ROLLOUTS = 4
_turns = itertools.cycle(range(ROLLOUTS))  # A process runs the plays of a task one after another.


@dataclasses.dataclass(frozen=True)
class ReplayedInlining(Inlining):
    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        turn = None if play.seed is None else next(_turns)
        key = (module.content, play.policy is None, play.record, play.keep_object, turn)
        return cache.cached(key, lambda: Inlining.play(self, module, play, workspace, timeout))
