"""All that the training loop knows of an algorithm."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from compiler_rl.agents.model import Blueprint
from compiler_rl.agents.mutual_information import MutualInformation
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.storage.archive import Arrays
from compiler_rl.training.imitation.cloning import Cloning
from compiler_rl.training.replay.buffer import Replay
from compiler_rl.training.replay.demonstrations import Demonstrations


@dataclasses.dataclass(frozen=True)
class Setup:
    """The one argument of a learner's constructor that gin does not fill in."""

    blueprint: Blueprint
    seed: int
    # The teacher's episodes on a bounded sample of the modules, collected when first asked for.
    demonstrations: Callable[[], Sequence[Episode]] = tuple
    # The settings that several learners share. One that is left out takes gin's bindings.
    cloning: Cloning = dataclasses.field(default_factory=Cloning)
    replay: Replay = dataclasses.field(default_factory=Replay)
    demonstration_settings: Demonstrations = dataclasses.field(default_factory=Demonstrations)
    mutual_information: MutualInformation = dataclasses.field(default_factory=MutualInformation)


class Learner(Protocol):
    @property
    def name(self) -> str:
        """Names the algorithm; a run resumes only with the same one."""

    def policy(self) -> PortablePolicy:
        """The current policy. Before `start_from`, an untrained one of the right shape."""

    def start_from(self, policy: PortablePolicy) -> None:
        """Takes over a policy with the same normaliser and hidden layers."""

    def plays(self, seed: int) -> Sequence[Play]:
        """The compiles wanted of one module. Play number n samples from `derive_seed(seed, n)`."""

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        """Learns from `episodes`. Returns statistics, or nothing if it made no update."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None:
        """Follows `start_from` with the policy of the same moment."""
