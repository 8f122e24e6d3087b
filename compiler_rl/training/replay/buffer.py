"""The bounded replay buffer of every off-policy agent."""

import dataclasses

import gin
import numpy as np
from tf_agents.trajectories import PolicyStep, StepType, TimeStep, Transition

from compiler_rl.settings import require_at_least, require_between
from compiler_rl.storage.archive import Arrays
from compiler_rl.training.replay.steps import Steps


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Replay:
    capacity: int = 50_000  # Steps. The oldest leave first.
    max_megabytes: int = 64  # Of observations, if that is the tighter bound.
    # The shipped problems give each step its complete credit, so later rewards add only noise.
    discount: float = 0.0
    n_step: int | None = 1  # Rewards summed before the critic takes over; None for all of them.
    # Steps are drawn in proportion to rank ** -priority_exponent, ranked by their last error
    # (Schaul et al., 2016) or by `OffPolicy.priority`. 0 is uniform.
    priority_exponent: float = 0.0
    correction_exponent: float = 0.5  # 1 undoes all the bias of prioritising.

    def __post_init__(self) -> None:
        require_at_least("Replay", 1, capacity=self.capacity, max_megabytes=self.max_megabytes)
        if self.n_step is not None:
            require_at_least("Replay", 1, n_step=self.n_step)
        require_between(
            "Replay",
            0,
            1,
            discount=self.discount,
            priority_exponent=self.priority_exponent,
            correction_exponent=self.correction_exponent,
        )


class ReplayBuffer:
    def __init__(self, settings: Replay) -> None:
        self._settings = settings
        self._parts: list[Steps] = []  # One, unless it is empty.
        self._errors = np.zeros(0, np.float32)

    def __len__(self) -> int:
        return len(self._errors)

    @property
    def steps(self) -> Steps:
        """Oldest first."""
        return self._parts[0]

    def add(self, steps: Steps, priorities: np.ndarray | float = np.inf) -> None:
        """The steps rank by `priorities` until they get an error."""
        self._keep_newest(
            Steps.join([*self._parts, steps]),
            np.append(self._errors, np.full(len(steps), priorities, np.float32)),
        )

    def sample(
        self, batches: int, size: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Indices into `steps` and their importance weights, both [batches, size]."""
        settings, shape = self._settings, (batches, size)
        if not settings.priority_exponent:
            return random.integers(len(self), size=shape), np.ones(shape, np.float32)
        by_rank = np.lexsort((random.random(len(self)), -self._errors))
        chances = np.arange(1.0, len(self) + 1) ** -settings.priority_exponent
        ranks = random.choice(len(self), shape, p=chances / chances.sum())
        weights = chances[ranks] ** -settings.correction_exponent
        return by_rank[ranks], (weights / weights.mean()).astype(np.float32)

    def record_errors(self, index: np.ndarray, errors: np.ndarray) -> None:
        self._errors[index] = np.abs(errors)

    def state(self) -> Arrays:
        return {"errors": self._errors.copy(), **vars(self.steps)} if len(self) else {}

    def restore(self, state: Arrays) -> None:
        if state:
            # An older checkpoint lacks the fields that have a default.
            stored = (
                field.name
                for field in dataclasses.fields(Steps)
                if field.name in state or field.default_factory is dataclasses.MISSING
            )
            steps = Steps(**{name: state[name] for name in stored})
            self._keep_newest(steps, state["errors"].copy())

    def _keep_newest(self, steps: Steps, errors: np.ndarray) -> None:
        fitting = (self._settings.max_megabytes << 20) // steps.observation[0].nbytes
        newest = np.arange(len(steps))[-min(self._settings.capacity, max(fitting, 1)) :]
        self._parts, self._errors = [steps[newest]], errors[newest]


class Transitions:
    """Steps with their n-step returns, and the later step whose value completes each return."""

    def __init__(self, steps: Steps, settings: Replay) -> None:
        self._steps = steps
        horizon = min(settings.n_step or len(steps), len(steps))
        continues = steps.following >= horizon
        self._later = np.arange(len(steps)) + horizon * continues
        self._discount = np.float32(settings.discount**horizon) * continues
        whole = _episode_returns(steps, settings.discount)
        self._returns = (whole - self._discount * whole[self._later]).astype(np.float32)

    def __getitem__(self, index: np.ndarray) -> Transition:
        steps, middle = self._steps, np.full(len(index), StepType.MID)
        ones = np.ones(len(index), np.float32)
        later = steps.observation[self._later[index]]
        return Transition(
            TimeStep(middle, 0 * ones, ones, steps.observation[index]),
            PolicyStep(steps.action[index]),
            TimeStep(middle, self._returns[index], self._discount[index], later),
        )


def _episode_returns(steps: Steps, discount: float) -> np.ndarray:
    """Each pass doubles the number of rewards that every sum covers."""
    returns, span = steps.reward.astype(np.float64), 1
    while discount and span <= steps.following.max():
        returns += discount**span * (steps.following >= span) * np.roll(returns, -span)
        span *= 2
    return returns
