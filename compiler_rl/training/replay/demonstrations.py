"""The decisions that an agent is shown, beside those that it makes."""

import dataclasses
from collections.abc import Callable, Sequence

import gin
import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode
from compiler_rl.problems.inlining import moves
from compiler_rl.settings import require_between
from compiler_rl.traces import files
from compiler_rl.training.imitation import cloning
from compiler_rl.training.replay.buffer import Replay, ReplayBuffer
from compiler_rl.training.replay.steps import Steps


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Demonstrations:
    traces: str | Sequence[str] = ()  # Without any, the problem's teacher compiles the corpus.
    share: float = 0.0  # Of each batch.

    def __post_init__(self) -> None:
        require_between("Demonstrations", 0, 0.9, share=self.share)

    def load(
        self,
        policy: PortablePolicy,
        teacher: Callable[[], Sequence[Episode]],
        seed: int,
        sampling: cloning.Cloning,
        replay: Replay,
    ) -> Steps:
        """A sample of whole episodes, no larger than the replay buffer."""
        paths = [self.traces] if isinstance(self.traces, str) else self.traces
        if paths:
            read = map(moves.better_side, files.read(paths, policy.action.name))
            episodes = cloning.bounded_sample(read, seed, sampling)
        else:
            episodes = list(teacher())
        if not episodes:
            raise InputError(
                f"{', '.join(map(str, paths)) or 'The teacher'} gives no decisions to learn from. "
                "Bind Demonstrations.traces to a trace from `compiler-rl collect_traces`."
            )
        order = np.random.default_rng(seed).permutation(len(episodes))
        buffer = ReplayBuffer(replay)
        buffer.add(Steps.join([Steps.of(episodes[index], policy) for index in order]))
        return buffer.steps
