"""Regression on the regret of both answers. policy/regret.py says what that is."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import TFAgent
from tf_agents.agents.behavioral_cloning.behavioral_cloning_agent import BehavioralCloningAgent
from tf_agents.trajectories import Trajectory

from compiler_rl.agents import networks
from compiler_rl.agents.agent_config import AgentConfig, NetworkFactory
from compiler_rl.agents.checks import require_action
from compiler_rl.errors import InputError

_LEAST_REGRET = 0.02  # Bytes. It keeps the scores finite where an answer never loses.


def tweedie_loss(scores: tf.Tensor, regrets: tf.Tensor, power: float) -> tf.Tensor:
    """m^(2-p) / (2-p) + y m^(1-p) / (p-1), for the mean m = exp(-score) and the regret y.

    It is least at the true mean, as a squared error is. But it takes the variance to grow as m^p,
    so large functions do not drown the small ones (Jørgensen, 1987). Both are [..., answers].
    """
    return tf.exp((power - 2) * scores) / (2 - power) + regrets * tf.exp((power - 1) * scores) / (
        power - 1
    )


@gin.configurable(module="agents")
class RegretAgentConfig(AgentConfig):
    """A step's reward must be the bytes that its answer saved against the other one."""

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        learning_rate: float = 1e-3,
        weight_decay: float = 0.3,
        power: float = 1.55,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        require_action(self, discrete=True)
        if action_spec.maximum != 1 or not 1 < power < 2:
            raise InputError("RegretAgentConfig needs two answers, and a power between 1 and 2.")
        self._learning_rate, self._weight_decay, self._power = learning_rate, weight_decay, power

    @property
    def decay_per_step(self) -> float:
        """The share of each kernel that weight decay takes."""
        return self._learning_rate * self._weight_decay

    def default_policy_network(self) -> NetworkFactory:
        return networks.q_network_for(self.time_step_spec.observation)

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        network = networks.build(
            policy_network, self.time_step_spec.observation, self.action_spec, preprocessing_layers
        )

        def loss(experience: Trajectory, training: bool = False) -> tf.Tensor:
            scores, _ = network(experience.observation, experience.step_type, (), training=training)
            is_other = 1 - 2 * tf.one_hot(experience.action, 2)
            regrets = tf.nn.relu(is_other * experience.reward[..., None]) + _LEAST_REGRET
            per_step = tf.reduce_sum(tweedie_loss(scores, regrets, self._power), axis=-1)
            return tf.where(experience.is_boundary(), 0.0, per_step)

        optimizer = tf.keras.optimizers.AdamW(
            self._learning_rate, self._weight_decay, global_clipnorm=10.0
        )
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        return BehavioralCloningAgent(
            self.time_step_spec,
            self.action_spec,
            cloning_network=network,
            optimizer=optimizer,
            num_outer_dims=2,
            loss_fn=loss,
        )
