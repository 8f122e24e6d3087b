"""The vanilla policy gradient, REINFORCE (Williams, 1992), with a learned baseline."""

from collections.abc import Callable
from typing import Any

import gin
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.agents import ReinforceAgent, TFAgent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.networks import Network
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.trajectories import StepType, Trajectory

from compiler_rl.agents import networks
from compiler_rl.agents.agent_config import AgentConfig, NetworkFactory
from compiler_rl.agents.defaults import unbound
from compiler_rl.errors import InputError
from compiler_rl.settings import require_between


@gin.configurable(module="agents")
class VPGAgentConfig(AgentConfig):
    """With `share_layers`, the baseline is one more output of the actor's hidden layers.

    Without `learn_deviation`, a Gaussian actor's deviation gets no gradient.
    """

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        learning_rate: float = 1e-3,
        share_layers: bool = False,
        learn_deviation: bool = True,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        require_between("VPGAgentConfig", 0, learning_rate=learning_rate)
        self._learning_rate = learning_rate
        self._share_layers = share_layers
        self._fix_deviation = not (learn_deviation or self.is_discrete)

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        observation = self.time_step_spec.observation
        actor = networks.build(policy_network, observation, self.action_spec, preprocessing_layers)
        if not self._share_layers:
            baseline = networks.build(_baseline, observation, None, preprocessing_layers)
        elif hasattr(actor, "_encoder"):
            baseline = _ValueHead(observation, lambda inputs: actor._encoder(inputs)[0])
        else:
            raise InputError(
                f"{type(actor).__name__} has no layers that a baseline can share. "
                "Set VPGAgentConfig.share_layers to False."
            )
        defaults = unbound(
            ReinforceAgent,
            optimizer=tf.keras.optimizers.Adam(self._learning_rate),
            normalize_returns=False,
            gradient_clipping=1.0,
        )
        return _Agent(
            self._fix_deviation,
            time_step_spec=self.time_step_spec,
            action_spec=self.action_spec,
            actor_network=actor,
            value_network=baseline,
            **defaults,
        )


def _baseline(observation_spec: Any, action_spec: None, **options: Any) -> Network:
    return ValueNetwork(observation_spec, **unbound(ValueNetwork, **options))


class _ValueHead(Network):
    def __init__(self, observation_spec: Any, hidden: Callable[[Any], tf.Tensor]) -> None:
        super().__init__(observation_spec, name="ValueHead")
        self._hidden = hidden  # A function, so that the actor's weights are not counted twice.
        self._value = tf.keras.layers.Dense(1, kernel_initializer="zeros")

    def call(
        self, observation: Any, step_type: Any = None, network_state: Any = ()
    ) -> tuple[tf.Tensor, Any]:
        return self._value(self._hidden(observation))[..., 0], network_state


class _Agent(ReinforceAgent):
    def __init__(self, fix_deviation: bool, **arguments: Any) -> None:
        # TF-Agents' own advantage lets the policy's loss train the baseline.
        super().__init__(advantage_fn=lambda r, value: tf.stop_gradient(r - value), **arguments)
        self._fix_deviation = fix_deviation

    def _train(self, experience: Trajectory, weights: Any = None) -> LossInfo:
        # TF-Agents learns only from steps up to an episode's end. A reward is a step's complete
        # credit, so every step counts as an end. Rewards are scaled for the baseline's sake.
        padding = experience.is_boundary()
        count = tf.reduce_sum(tf.cast(~padding, tf.float32))
        scale = tf.sqrt(tf.reduce_sum(tf.square(experience.reward)) / count)
        experience = experience.replace(
            next_step_type=tf.where(padding, StepType.FIRST, StepType.LAST),
            reward=tf.math.divide_no_nan(experience.reward, scale),
        )
        return super()._train(experience, weights)

    def policy_gradient_loss(self, distribution: Any, *arguments: Any) -> tf.Tensor:
        return super().policy_gradient_loss(self._learnable(distribution), *arguments)

    def entropy_regularization_loss(self, distribution: Any, weights: Any = None) -> tf.Tensor:
        return super().entropy_regularization_loss(self._learnable(distribution), weights)

    def _learnable(self, distribution: Any) -> Any:
        if not self._fix_deviation:
            return distribution
        scale = distribution.scale  # The optimiser wants a gradient of 0, not none.
        return tfp.distributions.Normal(distribution.loc, tf.stop_gradient(scale) + 0 * scale)
