"""Twin delayed DDPG (Fujimoto et al., 2018), alone or with demonstrations (Nair et al., 2018)."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import Td3Agent, TFAgent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import TimeStep, Transition

from compiler_rl.agents.agent_config import NetworkFactory
from compiler_rl.agents.ddpg import DeterministicAgentConfig
from compiler_rl.agents.defaults import unbound
from compiler_rl.agents.off_policy import DEMONSTRATION, SquaredError, step_noise, weighted_mean
from compiler_rl.settings import require_between


@gin.configurable(module="agents")
class TD3AgentConfig(DeterministicAgentConfig):
    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        return _Agent(**self._arguments(preprocessing_layers, policy_network))

    def _arguments(self, layers: Any, policy_network: NetworkFactory) -> dict[str, Any]:
        return self._shared_arguments(Td3Agent, layers, policy_network) | unbound(
            Td3Agent, actor_update_period=2, target_policy_noise=0.05, target_policy_noise_clip=0.1
        )


@gin.configurable(module="agents")
class TD3fDAgentConfig(TD3AgentConfig):
    """The actor also imitates each batch's demonstrations.

    With `q_filter`, it imitates only those that the critic prefers to the actor's own action.
    """

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        cloning_weight: float = 10.0,
        q_filter: bool = True,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        require_between("TD3fDAgentConfig", 0, cloning_weight=cloning_weight)
        self._cloning_weight, self._q_filter = cloning_weight, q_filter

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        arguments = self._arguments(preprocessing_layers, policy_network)
        return _CloningAgent(self._cloning_weight, self._q_filter, **arguments)


class _Agent(Td3Agent):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(td_errors_loss_fn=SquaredError(), **arguments)
        # Left to TF-Agents, the order of the slots would differ from one process to the next.
        critics = (self._critic_network_1, self._critic_network_2)
        self._critic_optimizer.build([v for each in critics for v in each.trainable_variables])
        self._actor_optimizer.build(self._actor_network.trainable_variables)

    def _train(self, experience: Any, weights: Any = None) -> LossInfo:
        return self._td_errors_loss_fn.report(super()._train(experience, weights).loss)

    def critic_loss(
        self,
        time_steps: TimeStep,
        actions: tf.Tensor,
        next_time_steps: TimeStep,
        weights: Any = None,
        training: bool = False,
    ) -> tf.Tensor:
        """TF-Agents' loss, but its smoothing noise repeats and stays within the action's range."""
        later, limit, spec = next_time_steps, self._target_policy_noise_clip, self.action_spec
        action, _ = self._target_actor_network(later.observation)
        noise = self._target_policy_noise * step_noise(action, self.train_step_counter, 0)
        action += tf.clip_by_value(noise, -limit, limit)
        inputs = (later.observation, tf.clip_by_value(action, spec.minimum, spec.maximum))
        value = tf.minimum(
            self._target_critic_network_1(inputs)[0], self._target_critic_network_2(inputs)[0]
        )
        targets = self._reward_scale_factor * later.reward + self._gamma * later.discount * value
        losses = [
            self._td_errors_loss_fn(
                tf.stop_gradient(targets),
                critic((time_steps.observation, actions), training=training)[0],
            )
            for critic in (self._critic_network_1, self._critic_network_2)
        ]
        return weighted_mean(tf.add_n(losses), weights)


class _CloningAgent(_Agent):
    def __init__(self, cloning_weight: float, q_filter: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._cloning_weight, self._q_filter = cloning_weight, q_filter

    def _train(self, experience: Transition, weights: Any = None) -> LossInfo:
        # TF-Agents hands `actor_loss` the observations alone.
        self._taken = experience.action_step.action
        self._shown = experience.action_step.info[DEMONSTRATION]
        return super()._train(experience, weights)

    def actor_loss(
        self, time_steps: TimeStep, weights: Any = None, training: bool = False
    ) -> tf.Tensor:
        observation, imitated = time_steps.observation, self._shown
        own, _ = self._actor_network(observation, training=training)
        own_value, _ = self._critic_network_1((observation, own))
        if self._q_filter:
            shown_value, _ = self._critic_network_1((observation, self._taken))
            imitated *= tf.cast(shown_value > own_value, tf.float32)
        distance = tf.reduce_sum(imitated * tf.square(own - self._taken))
        cloning = distance / tf.maximum(tf.reduce_sum(self._shown), 1)
        return self._cloning_weight * cloning - weighted_mean(own_value, weights)
