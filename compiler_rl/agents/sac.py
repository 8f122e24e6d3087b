"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018)."""

import math
from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import SacAgent, TFAgent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import TimeStep

from compiler_rl.agents import networks
from compiler_rl.agents.actor_critic import ActionValueNetwork, SquashedActorNetwork
from compiler_rl.agents.agent_config import NetworkFactory
from compiler_rl.agents.defaults import unbound
from compiler_rl.agents.discrete_sac import DiscreteSacAgent
from compiler_rl.agents.off_policy import OffPolicyAgentConfig, SquaredError, Updates, step_noise
from compiler_rl.policy.portable import Head
from compiler_rl.settings import require_between

# The customary 0.98 of the maximum would make a coin toss of every decision.
_DISCRETE_SHARE = 0.25


@gin.configurable(module="agents")
class SACAgentConfig(OffPolicyAgentConfig):
    """The temperature starts at `temperature`, and moves to hold `target_entropy`, in nats."""

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        target_entropy: float | None = None,
        temperature: float = 0.05,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        width = float(action_spec.maximum - action_spec.minimum)
        self.maximum_entropy = math.log(width + 1 if self.is_discrete else width)
        if target_entropy is None:
            # The continuous target is the customary -1 for an action from -1 to 1.
            discrete, continuous = _DISCRETE_SHARE * self.maximum_entropy, math.log(width / 2) - 1
            target_entropy = discrete if self.is_discrete else continuous
        least = 0 if self.is_discrete else -20
        require_between(
            "SACAgentConfig", least, self.maximum_entropy, target_entropy=target_entropy
        )
        require_between("SACAgentConfig", 1e-9, temperature=temperature)
        self.target_entropy, self._temperature = target_entropy, temperature

    @property
    def head(self) -> Head:
        return Head.CATEGORICAL if self.is_discrete else Head.SQUASHED

    def default_policy_network(self) -> NetworkFactory:
        return super().default_policy_network() if self.is_discrete else SquashedActorNetwork

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        observation, updates = self.time_step_spec.observation, Updates()
        actor = networks.build(policy_network, observation, self.action_spec, preprocessing_layers)
        critic = networks.q_network_for(observation) if self.is_discrete else ActionValueNetwork
        arguments = {
            "actor_network": actor,
            "critic_network": networks.build(
                critic, observation, self.action_spec, preprocessing_layers
            ),
            "target_entropy": self.target_entropy,
            "initial_log_alpha": math.log(self._temperature),
        }
        defaults = {
            "actor_optimizer": updates.actor_optimizer(),
            "critic_optimizer": updates.critic_optimizer(),
            "alpha_optimizer": updates.temperature_optimizer(),
            "target_update_tau": updates.target_tau,
            "gradient_clipping": 1.0,
        }
        if self.is_discrete:
            return DiscreteSacAgent(self.time_step_spec, self.action_spec, **arguments, **defaults)
        defaults = unbound(SacAgent, **defaults)
        return _Agent(self.time_step_spec, self.action_spec, **arguments, **defaults)


class _Agent(SacAgent):
    def __init__(self, *specs: Any, **arguments: Any) -> None:
        super().__init__(*specs, td_errors_loss_fn=SquaredError(), **arguments)
        # Left to TF-Agents, the order of the slots would differ from one process to the next.
        critics = (self._critic_network_1, self._critic_network_2)
        self._critic_optimizer.build([v for each in critics for v in each.trainable_variables])

    def _convert_optimizer_to_legacy(self, optimizer: Any) -> Any:
        return optimizer  # A checkpoint would not find a legacy optimiser's slots.

    def _train(self, experience: Any, weights: Any = None) -> LossInfo:
        return self._td_errors_loss_fn.report(super()._train(experience, weights).loss)

    def _actions_and_log_probs(
        self, time_steps: TimeStep, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """TF-Agents' sample, from noise that repeats."""
        normal = self._actor_network(time_steps.observation)[0].input_distribution
        noise = step_noise(normal.loc, self.train_step_counter, int(training))
        sample = normal.loc + normal.scale * noise
        spec = self.action_spec
        radius = float(spec.maximum - spec.minimum) / 2
        # The logarithm of the squashing's slope, in a form that does not overflow.
        log_slope = math.log(4 * radius) - 2 * sample - 2 * tf.nn.softplus(-2 * sample)
        action = float(spec.minimum) + radius * (tf.tanh(sample) + 1)
        return action, normal.log_prob(sample) - log_slope
