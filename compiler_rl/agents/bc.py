"""Behavioural cloning."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import TFAgent
from tf_agents.agents.behavioral_cloning.behavioral_cloning_agent import BehavioralCloningAgent
from tf_agents.trajectories import Trajectory

from compiler_rl.agents import networks
from compiler_rl.agents.agent_config import AgentConfig, NetworkFactory
from compiler_rl.agents.defaults import unbound
from compiler_rl.policy.portable import MASKED_SCORE


@gin.configurable(module="agents")
class BCAgentConfig(AgentConfig):
    """A Q-network whose outputs are logits, or an actor for a continuous action.

    `label_smoothing` is the probability spread over all allowed choices. It keeps the clone unsure
    enough to explore when reinforcement learning starts from it.
    """

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        learning_rate: float = 3e-3,
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        self._learning_rate = learning_rate
        self._label_smoothing = label_smoothing

    def default_policy_network(self) -> NetworkFactory:
        choose = networks.q_network_for if self.is_discrete else networks.actor_for
        return choose(self.time_step_spec.observation)

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        network = networks.build(
            policy_network, self.time_step_spec.observation, self.action_spec, preprocessing_layers
        )

        def loss(experience: Trajectory, training: bool = False) -> tf.Tensor:
            output, _ = network(experience.observation, experience.step_type, (), training=training)
            if self.is_discrete:
                logits = output if tf.is_tensor(output) else output.logits_parameter()
                per_step = self._cross_entropy(logits, experience.action)
            else:
                per_step = tf.square(output.mean() - experience.action)
            return tf.where(experience.is_boundary(), 0.0, per_step)

        rate = tf.keras.optimizers.schedules.InverseTimeDecay(self._learning_rate, 500, 1.0)
        defaults = unbound(
            BehavioralCloningAgent,
            optimizer=tf.keras.optimizers.Adam(rate),
            num_outer_dims=2,
            loss_fn=loss,
        )
        return BehavioralCloningAgent(
            self.time_step_spec, self.action_spec, cloning_network=network, **defaults
        )

    def _cross_entropy(self, logits: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        allowed = tf.cast(logits > MASKED_SCORE, tf.float32)
        uniform = allowed / tf.reduce_sum(allowed, axis=-1, keepdims=True)
        chosen = tf.one_hot(actions, logits.shape[-1]) * allowed
        target = chosen + self._label_smoothing * (uniform - chosen)
        return -tf.reduce_sum(target * tf.nn.log_softmax(logits), axis=-1)
