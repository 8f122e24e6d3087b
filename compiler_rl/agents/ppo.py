"""Proximal policy optimisation (Schulman et al., 2017)."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import PPOAgent, TFAgent

from compiler_rl.agents import networks
from compiler_rl.agents.agent_config import AgentConfig, NetworkFactory
from compiler_rl.agents.defaults import unbound
from compiler_rl.policy.interface import LOC, LOGITS, SCALE

# The learner makes the epochs, and observations and rewards arrive normalised.
PLAIN_CLIPPED_PPO = {
    "num_epochs": 1,
    "normalize_observations": False,
    "normalize_rewards": False,
    "update_normalizers_in_train": False,
    "initial_adaptive_kl_beta": 0.0,
    "kl_cutoff_factor": 0.0,
    "importance_ratio_clipping": 0.2,
    "discount_factor": 1.0,
    "gradient_clipping": 1.0,
}


@gin.configurable(module="agents", allowlist=["log_entropy", "kl_penalty", "centre"])
class BarrierPPOAgent(PPOAgent):
    """With `log_entropy`, the bonus is the logarithm of a choice's entropy: a barrier.

    The plain bonus fades as a choice becomes certain, and so lets exploration die. The barrier
    keeps trying an action at a rate inverse to what it costs (Agarwal et al., 2021).

    `kl_penalty` weighs KL(the policy that sampled a step, the present one). Most steps were never
    decided the other way, so nothing else holds them in place while the others move the network.

    Without `centre`, rewards are only scaled. That is for rewards that are already measured against
    a baseline, where a reward of 0 must not become a reason to move.
    """

    def __init__(
        self,
        *arguments: Any,
        log_entropy: bool = False,
        kl_penalty: float = 0.0,
        centre: bool = True,
        **options: Any,
    ) -> None:
        if kl_penalty:  # Without a cut-off or an adaptive weight, TF-Agents asks for no penalty.
            options["kl_cutoff_factor"] = 1.0
        super().__init__(*arguments, **options)
        self._log_entropy = log_entropy and self.action_spec.dtype.is_integer
        self._kl_penalty, self._centre = kl_penalty, centre

    def get_loss(
        self,
        time_steps: Any,
        actions: tf.Tensor,
        act_log_probs: tf.Tensor,
        returns: tf.Tensor,
        normalized_advantages: tf.Tensor,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        advantages = normalized_advantages
        if not self._centre:
            advantages = returns * tf.math.rsqrt(tf.reduce_mean(tf.square(returns)) + 1e-12)
        return super().get_loss(
            time_steps, actions, act_log_probs, returns, advantages, *arguments, **options
        )

    def kl_cutoff_loss(self, kl_divergence: tf.Tensor, *arguments: Any) -> tf.Tensor:
        if not self._kl_penalty:
            return super().kl_cutoff_loss(kl_divergence, *arguments)
        return self._kl_penalty * tf.reduce_mean(kl_divergence)

    def entropy_regularization_loss(
        self, time_steps: Any, entropy: tf.Tensor, *arguments: Any, **options: Any
    ) -> tf.Tensor:
        bonus = tf.math.log(entropy + 1e-6) if self._log_entropy else entropy
        return super().entropy_regularization_loss(time_steps, bonus, *arguments, **options)


@gin.configurable(module="agents")
class PPOAgentConfig(AgentConfig):
    """The learning rate is `learning_rate / (1 + gradient steps / decay_steps)`."""

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        learning_rate: float = 1e-3,
        decay_steps: int = 2000,
        value_network: NetworkFactory = networks.ConstantValueNetwork,
    ) -> None:
        super().__init__(time_step_spec=time_step_spec, action_spec=action_spec)
        self._learning_rate = learning_rate
        self._decay_steps = decay_steps
        self._value_network = value_network

    @property
    def importance_ratio_clipping(self) -> float:
        return (PLAIN_CLIPPED_PPO | gin.get_bindings(PPOAgent))["importance_ratio_clipping"]

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        rate = tf.keras.optimizers.schedules.InverseTimeDecay(
            self._learning_rate, self._decay_steps, 1.0
        )
        defaults = unbound(
            PPOAgent,
            optimizer=tf.keras.optimizers.Adam(rate),
            entropy_regularization=0.003,
            **PLAIN_CLIPPED_PPO,
        )
        return BarrierPPOAgent(
            self.time_step_spec,
            self.action_spec,
            **self._networks(preprocessing_layers, policy_network),
            **defaults,
        )

    def _networks(
        self, preprocessing_layers: Any, policy_network: NetworkFactory
    ) -> dict[str, Any]:
        observation = self.time_step_spec.observation
        actor = networks.build(policy_network, observation, self.action_spec, preprocessing_layers)
        options = unbound(self._value_network, preprocessing_layers=preprocessing_layers)
        return {"actor_net": actor, "value_net": self._value_network(observation, **options)}

    def get_policy_info_parsing_dict(self) -> dict[str, tf.io.FixedLenSequenceFeature]:
        spec = self.action_spec
        if self.is_discrete:
            choices = int(spec.maximum - spec.minimum + 1)
            return {LOGITS: tf.io.FixedLenSequenceFeature((choices,), tf.float32)}
        return dict.fromkeys((LOC, SCALE), tf.io.FixedLenSequenceFeature(spec.shape, tf.float32))

    def process_parsed_sequence_and_get_policy_info(
        self, parsed_sequence: dict[str, Any]
    ) -> dict[str, Any]:
        names = {"logits": LOGITS} if self.is_discrete else {"loc": LOC, "scale": SCALE}
        return {"dist_params": {key: parsed_sequence.pop(name) for key, name in names.items()}}
