"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import DdpgAgent, TFAgent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import TimeStep

from compiler_rl.agents import networks
from compiler_rl.agents.actor_critic import ActionValueNetwork, DeterministicActorNetwork
from compiler_rl.agents.agent_config import NetworkFactory
from compiler_rl.agents.checks import require_action
from compiler_rl.agents.defaults import unbound
from compiler_rl.agents.off_policy import OffPolicyAgentConfig, SquaredError, Updates
from compiler_rl.policy.portable import Exploration, Head
from compiler_rl.settings import require_between


@gin.configurable(module="agents")
class DeterministicAgentConfig(OffPolicyAgentConfig):
    """An actor without a distribution, which explores by adding `noise` to its unit value.

    The noise is Gaussian, or with `noise_damping` below 1 an Ornstein-Uhlenbeck process.
    """

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        noise: float = 0.1,
        noise_damping: float = 1.0,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        require_action(self, discrete=False)
        require_between("DeterministicAgentConfig", 0, 1, noise=noise, noise_damping=noise_damping)
        self._exploration = Exploration(noise=noise, noise_damping=noise_damping)

    @property
    def head(self) -> Head:
        return Head.DETERMINISTIC

    @property
    def exploration(self) -> Exploration:
        return self._exploration

    def default_policy_network(self) -> NetworkFactory:
        return DeterministicActorNetwork

    def _shared_arguments(
        self, agent: type[TFAgent], layers: Any, policy_network: NetworkFactory, **critic: Any
    ) -> dict[str, Any]:
        specs, updates = (self.time_step_spec.observation, self.action_spec), Updates()
        return {
            "time_step_spec": self.time_step_spec,
            "action_spec": self.action_spec,
            "actor_network": networks.build(policy_network, *specs, layers),
            "critic_network": networks.build(ActionValueNetwork, *specs, layers, **critic),
            **unbound(
                agent,
                actor_optimizer=updates.actor_optimizer(),
                critic_optimizer=updates.critic_optimizer(),
                target_update_tau=updates.target_tau,
                gradient_clipping=1.0,
            ),
        }


@gin.configurable(module="agents")
class DDPGAgentConfig(DeterministicAgentConfig):
    """The critic's inputs and targets are clipped, and the actor pays for its squared action."""

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        observation_limit: float = 5.0,
        return_limit: float = 10.0,
        action_penalty: float = 0.01,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        require_between(
            "DDPGAgentConfig",
            0,
            observation_limit=observation_limit,
            return_limit=return_limit,
            action_penalty=action_penalty,
        )
        self._observation_limit, self._return_limit = observation_limit, return_limit
        self._action_penalty = action_penalty

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        arguments = self._shared_arguments(
            DdpgAgent,
            preprocessing_layers,
            policy_network,
            observation_limit=self._observation_limit,
        )
        return _Agent(self._return_limit, self._action_penalty, **arguments)


class _Agent(DdpgAgent):
    def __init__(self, return_limit: float, action_penalty: float, **arguments: Any) -> None:
        super().__init__(td_errors_loss_fn=SquaredError(return_limit), **arguments)
        self._action_penalty = action_penalty

    def _train(self, experience: Any, weights: Any = None) -> LossInfo:
        return self._td_errors_loss_fn.report(super()._train(experience, weights).loss)

    def actor_loss(
        self, time_steps: TimeStep, weights: Any = None, training: bool = False
    ) -> tf.Tensor:
        actions, _ = self._actor_network(time_steps.observation, training=training)
        penalty = self._action_penalty * tf.reduce_mean(tf.square(actions))
        # TF-Agents' surrogate loss has twice the gradient of the critic's value.
        return super().actor_loss(time_steps, weights, training) / 2 + penalty
