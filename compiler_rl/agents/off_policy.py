"""What the agents that learn from a replay buffer have in common.

They train on batches of `Transition`s whose discounts are complete, so their own `gamma` stays 1,
and report each transition's error as `extra.td_error`.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import gin
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from compiler_rl.agents.agent_config import AgentConfig
from compiler_rl.policy.portable import Exploration
from compiler_rl.settings import require_between

DEMONSTRATION = "demonstration"  # In a batch's policy info: 1 for the teacher's steps, else 0.


class OffPolicyAgentConfig(AgentConfig):
    @property
    def exploration(self) -> Exploration:
        """For a head without a distribution of its own."""
        return Exploration()


@gin.configurable(module="agents")
@dataclasses.dataclass(frozen=True)
class Updates:
    """A learning rate is `rate / (1 + its gradient steps / decay_steps)`."""

    critic_rate: float = 1e-3
    actor_rate: float = 1e-4
    decay_steps: float = 10_000
    # The actor waits for this many of its steps: an untrained critic would undo the warm start.
    actor_delay: float = 200
    target_tau: float = 0.01  # How far a target network moves towards its original in a step.

    def __post_init__(self) -> None:
        require_between("Updates", 0, **vars(self))
        require_between("Updates", 1, decay_steps=self.decay_steps)
        require_between("Updates", 0, 1, target_tau=self.target_tau)

    def critic_optimizer(self) -> tf.keras.optimizers.Optimizer:
        return tf.keras.optimizers.Adam(_Rate(self.critic_rate, self.decay_steps, 0))

    def actor_optimizer(self) -> tf.keras.optimizers.Optimizer:
        return tf.keras.optimizers.Adam(_Rate(self.actor_rate, self.decay_steps, self.actor_delay))

    def temperature_optimizer(self) -> tf.keras.optimizers.Optimizer:
        """It waits with the actor, whose entropy it could not move until then."""
        return tf.keras.optimizers.Adam(_Rate(1e-2, self.decay_steps, self.actor_delay))


@dataclasses.dataclass(frozen=True)
class _Rate(tf.keras.optimizers.schedules.LearningRateSchedule):
    rate: float
    decay_steps: float
    delay: float

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        step = tf.cast(step, tf.float32)
        return tf.where(step < self.delay, 0.0, self.rate / (1 + step / self.decay_steps))


class TdInfo(NamedTuple):
    td_error: tf.Tensor


class SquaredError:
    """A `td_errors_loss_fn` that keeps the errors, which TF-Agents' actor-critics do not report."""

    def __init__(self, target_limit: float = math.inf) -> None:
        self._limit = target_limit
        self._errors: Any = None

    def __call__(self, targets: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        self._errors = tf.clip_by_value(targets, -self._limit, self._limit) - values
        return tf.square(self._errors)

    def report(self, loss: tf.Tensor) -> LossInfo:
        return LossInfo(loss, TdInfo(self._errors))


def step_noise(like: tf.Tensor, step: tf.Tensor, stream: int) -> tf.Tensor:
    """Standard normal noise that depends on its arguments alone, so a resumed run repeats it."""
    seed = tf.stack([tf.cast(step, tf.int64), stream])
    return tf.random.stateless_normal(tf.shape(like), seed)


def weighted_mean(losses: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    return tf.reduce_mean(losses if weights is None else losses * weights)
