"""For benchmarks/training_cost.py: inlining whose compiles are recorded once and then replayed.

It is a module of its own so that workers can import it.
"""

import dataclasses
import hashlib
import itertools
import pickle
from pathlib import Path

from compiler_rl.corpus.corpus import Module
from compiler_rl.problems.episode import Play, Rollout, Workspace
from compiler_rl.problems.inlining import Inlining
from compiler_rl.storage import files

ROLLOUTS = 4
_turns = itertools.cycle(range(ROLLOUTS))  # A process runs the plays of a task one after another.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplayedInlining(Inlining):
    recordings: Path  # A private folder.

    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        turn = None if play.seed is None else next(_turns)
        key = (module.content, play.policy is None, play.record, play.keep_object, turn)
        path = self.recordings / hashlib.sha256(repr(key).encode()).hexdigest()
        if path.exists():
            recorded: Rollout = pickle.loads(path.read_bytes())
            return recorded
        rollout = Inlining.play(self, module, play, workspace, timeout)
        files.write_bytes(path, pickle.dumps(rollout))
        return rollout
