"""Where training reads gin. Everything else is handed the frozen dataclasses made here.

A settings class takes its gin bindings when it is constructed, so no other module of the loop
constructs one. Learners, agents and networks are configurable themselves: gin fills in their
arguments when `start` builds the learner.
"""

import dataclasses
from collections.abc import Callable, Sequence

import gin

from compiler_rl.agents.model import Blueprint
from compiler_rl.agents.mutual_information import MutualInformation
from compiler_rl.errors import InputError
from compiler_rl.problems.episode import Episode
from compiler_rl.problems.problem import RewardFactory
from compiler_rl.settings import require_at_least
from compiler_rl.training.collection.batches import Batching
from compiler_rl.training.collection.split import Validation
from compiler_rl.training.collection.streaming import Streaming
from compiler_rl.training.imitation.cloning import Cloning
from compiler_rl.training.imitation.features import Features
from compiler_rl.training.learner import Learner, Setup
from compiler_rl.training.learners.on_policy import OnPolicy
from compiler_rl.training.replay.buffer import Replay
from compiler_rl.training.replay.demonstrations import Demonstrations


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Training:
    learner: Callable[[Setup], Learner] = OnPolicy
    warm_start_modules: int = 400  # At most this many are compiled once before learning starts.
    checkpoint_seconds: float = 20.0
    # Whose decisions a new policy is cloned from: one of the problem's rules, or any policy.
    teacher: str = "default"
    reward: RewardFactory | None = None  # In place of the problem's own.

    def __post_init__(self) -> None:
        require_at_least("Training", 1, warm_start_modules=self.warm_start_modules)
        if not callable(self.learner):
            raise InputError("Training.learner must name a learner, as in @learners.OnPolicy.")
        if not (self.reward is None or callable(self.reward)):
            raise InputError("Training.reward must name a class of rewards, as in @MyReward.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    training: Training
    batching: Batching
    streaming: Streaming
    validation: Validation
    features: Features
    cloning: Cloning
    replay: Replay
    demonstrations: Demonstrations
    mutual_information: MutualInformation
    gin_text: str  # Every binding, also those of learners and agents, for `run.json`.

    @classmethod
    def from_gin(cls) -> "Settings":
        """The settings as gin binds them now. Later bindings do not change them."""
        return cls(
            training=Training(),
            batching=Batching(),
            streaming=Streaming(),
            validation=Validation(),
            features=Features(),
            cloning=Cloning(),
            replay=Replay(),
            demonstrations=Demonstrations(),
            mutual_information=MutualInformation(),
            gin_text=gin.config_str(),
        )

    def learner(
        self, blueprint: Blueprint, seed: int, teacher: Callable[[], Sequence[Episode]] = tuple
    ) -> Learner:
        """An untrained learner of the chosen kind. `teacher` gives `Setup.demonstrations`."""
        setup = Setup(
            blueprint,
            seed,
            teacher,
            cloning=self.cloning,
            replay=self.replay,
            demonstration_settings=self.demonstrations,
            mutual_information=self.mutual_information,
        )
        return self.training.learner(setup)
