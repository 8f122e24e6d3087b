"""Soft actor-critic for a choice (Christodoulou, 2019), which TF-Agents lacks.

Expectations over the action are exact sums, so nothing is sampled.
"""

from typing import Any

import tensorflow as tf
from tf_agents.agents import TFAgent, data_converter
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.networks import Network
from tf_agents.policies import ActorPolicy
from tf_agents.trajectories import TimeStep
from tf_agents.utils import common

from compiler_rl.agents.off_policy import TdInfo, weighted_mean
from compiler_rl.policy.portable import MASKED_SCORE


class DiscreteSacAgent(TFAgent):
    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: tf.TensorSpec,
        *,
        actor_network: Network,
        critic_network: Network,
        actor_optimizer: tf.keras.optimizers.Optimizer,
        critic_optimizer: tf.keras.optimizers.Optimizer,
        alpha_optimizer: tf.keras.optimizers.Optimizer,
        target_entropy: float,
        initial_log_alpha: float,
        target_update_tau: float,
        gradient_clipping: float,
    ) -> None:
        tf.Module.__init__(self)
        self._actor = actor_network
        self._critics = [critic_network, critic_network.copy(name="SecondCritic")]
        self._targets = [critic_network.copy(name=f"TargetCritic{n}") for n in (1, 2)]
        for each in (self._actor, *self._critics, *self._targets):
            each.create_variables(time_step_spec.observation)
        self._log_alpha = tf.Variable(initial_log_alpha, dtype=tf.float32)
        self._optimizers = [critic_optimizer, actor_optimizer, alpha_optimizer]
        self._target_entropy, self._tau = target_entropy, target_update_tau
        self._gradient_clipping = gradient_clipping
        policy = ActorPolicy(time_step_spec, action_spec, actor_network)
        super().__init__(time_step_spec, action_spec, policy, policy, train_sequence_length=2)
        self._as_transition = data_converter.AsTransition(self.data_context, squeeze_time_dim=True)

    def _initialize(self) -> None:
        self._move_targets(1.0)

    def _train(self, experience: Any, weights: Any = None) -> LossInfo:
        now, taken, later = self._as_transition(experience)
        alpha = tf.exp(self._log_alpha)
        later_value, _, _ = self._soft_value(later, self._targets, alpha)
        targets = later.reward + later.discount * later_value
        with tf.GradientTape(persistent=True) as tape:
            errors = [
                targets - tf.gather(critic(now.observation)[0], taken.action, batch_dims=1)
                for critic in self._critics
            ]
            value, entropy, most = self._soft_value(now, self._critics, alpha)
            # Where a mask allows few choices, the target falls with the entropy that is possible.
            choices = float(self.action_spec.maximum - self.action_spec.minimum + 1)
            wanted = self._target_entropy * most / tf.math.log(choices)
            losses = [
                weighted_mean(tf.square(errors[0]) + tf.square(errors[1]), weights) / 2,
                weighted_mean(-value, weights),
                self._log_alpha * weighted_mean(entropy - wanted, weights),
            ]
        groups = [_variables(self._critics), _variables([self._actor]), [self._log_alpha]]
        gradients = [tape.gradient(*each) for each in zip(losses, groups, strict=True)]
        for optimizer, gradient, group in zip(self._optimizers, gradients, groups, strict=True):
            clipped, _ = tf.clip_by_global_norm(gradient, self._gradient_clipping)
            optimizer.apply_gradients(zip(clipped, group, strict=True))
        self._move_targets(self._tau)
        self.train_step_counter.assign_add(1)
        return LossInfo(tf.add_n(losses), TdInfo(errors[0]))

    def _soft_value(
        self, step: TimeStep, critics: list[Network], alpha: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The expected value plus the entropy's worth; the entropy; the most that it could be."""
        logits = self._actor(step.observation, step.step_type, ())[0].logits_parameter()
        allowed = logits > MASKED_SCORE
        values = tf.where(
            allowed, tf.minimum(*(each(step.observation)[0] for each in critics)), 0.0
        )
        chances = tf.nn.softmax(logits)
        entropy = -tf.reduce_sum(chances * tf.where(allowed, tf.nn.log_softmax(logits), 0.0), -1)
        most = tf.math.log(tf.reduce_sum(tf.cast(allowed, tf.float32), -1))
        return tf.reduce_sum(chances * values, -1) + alpha * entropy, entropy, most

    def _move_targets(self, tau: float) -> None:
        common.soft_variables_update(_variables(self._critics), _variables(self._targets), tau)


def _variables(networks: list[Network]) -> list[tf.Variable]:
    return [variable for each in networks for variable in each.trainable_variables]
