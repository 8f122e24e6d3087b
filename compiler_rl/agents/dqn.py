"""Deep Q-learning (Mnih et al., 2015)."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import DqnAgent, TFAgent

from compiler_rl.agents import networks
from compiler_rl.agents.agent_config import NetworkFactory
from compiler_rl.agents.checks import require_action
from compiler_rl.agents.defaults import unbound
from compiler_rl.agents.off_policy import OffPolicyAgentConfig, Updates
from compiler_rl.policy.portable import Exploration, Head
from compiler_rl.settings import require_between


@gin.configurable(module="agents")
class DQNAgentConfig(OffPolicyAgentConfig):
    """A Q-network. With probability `epsilon`, a training compile takes a random allowed choice."""

    def __init__(
        self, *, time_step_spec: Any, action_spec: tf.TensorSpec, epsilon: float = 0.1
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        require_action(self, discrete=True)
        require_between("DQNAgentConfig", 0, 1, epsilon=epsilon)
        self._epsilon = epsilon

    @property
    def head(self) -> Head:
        return Head.Q

    @property
    def exploration(self) -> Exploration:
        return Exploration(epsilon=self._epsilon)

    def default_policy_network(self) -> NetworkFactory:
        return networks.q_network_for(self.time_step_spec.observation)

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        network = networks.build(
            policy_network, self.time_step_spec.observation, self.action_spec, preprocessing_layers
        )
        updates = Updates()
        defaults = unbound(
            DqnAgent,
            optimizer=updates.critic_optimizer(),
            epsilon_greedy=self._epsilon,
            target_update_tau=updates.target_tau,
            # Not Huber's loss: a few call sites hold most of the bytes, and it would mute them.
            td_errors_loss_fn=tf.math.squared_difference,
            gradient_clipping=1.0,
        )
        return DqnAgent(self.time_step_spec, self.action_spec, q_network=network, **defaults)
