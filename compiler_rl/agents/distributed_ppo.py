"""PPO whose gradient step can be shared among the replicas of a `tf.distribute` strategy."""

import contextlib
from collections.abc import Sequence
from typing import Any

import gin
import tensorflow as tf
from tf_agents.agents import PPOAgent, TFAgent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import Trajectory

from compiler_rl.agents import networks
from compiler_rl.agents.agent_config import NetworkFactory
from compiler_rl.agents.defaults import unbound
from compiler_rl.agents.ppo import PLAIN_CLIPPED_PPO, BarrierPPOAgent, PPOAgentConfig
from compiler_rl.errors import InputError
from compiler_rl.settings import require_positive

_VARIANCE_EPSILON = 1e-8  # As in `PPOAgent`.


class DistributedPPOAgent(BarrierPPOAgent):
    """Makes the same update on a batch however many replicas share it.

    `PPOAgent` does not: it normalises advantages and clips the gradient in each replica alone.
    """

    _gradient_clipping: float

    def __init__(self, *arguments: Any, loss_scaling_factor: float = 1.0, **options: Any) -> None:
        counter = tf.Variable(
            0, False, dtype=tf.int64, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA
        )
        super().__init__(*arguments, **{"train_step_counter": counter, **options})
        self._loss_scaling_factor = loss_scaling_factor
        self._strategy = tf.distribute.get_strategy()
        self.replicas = self._strategy.num_replicas_in_sync
        if self.replicas > 1:
            if self._use_gae or self._reward_normalizer or self._adaptive_kl_beta is not None:
                raise ValueError("Replicas cannot share GAE, reward normalisation or a KL penalty.")
            if self._gradient_clipping:  # The optimiser clips after it has summed the gradients.
                self._optimizer.global_clipnorm = self._gradient_clipping
                self._gradient_clipping = 0.0

    def train(self, experience: Trajectory, weights: tf.Tensor | None = None) -> LossInfo:
        """Inside `strategy.run`, takes a replica's rows. Outside, takes all and deals them out."""
        context = tf.distribute.get_replica_context()
        if self.replicas == 1 or (context and context.num_replicas_in_sync > 1):
            return super().train(experience, weights)
        if (rows := experience.reward.shape[0]) % self.replicas:
            raise InputError(
                f"{self.replicas} replicas cannot share a batch of {rows} rows. "
                "Change DistributedPPOAgentConfig.devices."
            )

        def share(replica: tf.distribute.experimental.ValueContext) -> Any:
            index = replica.replica_id_in_sync_group
            return tf.nest.map_structure(
                lambda part: None if part is None else tf.split(part, self.replicas)[index],
                (experience, weights),
            )

        shares = self._strategy.experimental_distribute_values_from_function(share)
        parts = self._strategy.run(super().train, args=shares)
        total = tf.nest.map_structure(lambda part: self._strategy.reduce("sum", part, None), parts)
        fraction = total.extra.clip_fraction / self.replicas
        return total._replace(extra=total.extra._replace(clip_fraction=fraction))

    def get_loss(
        self,
        time_steps: Any,
        actions: Any,
        act_log_probs: tf.Tensor,
        returns: tf.Tensor,
        normalized_advantages: tf.Tensor,
        *arguments: Any,
        **options: Any,
    ) -> LossInfo:
        if self.replicas > 1:
            normalized_advantages = _normalise_together(returns, options["old_value_predictions"])
        info = super().get_loss(
            time_steps,
            actions,
            act_log_probs,
            returns,
            normalized_advantages,
            *arguments,
            **options,
        )
        # Each replica's loss is already its share of the mean over the whole batch.
        return info._replace(loss=self._loss_scaling_factor * info.loss)


def _normalise_together(returns: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """This replica's [rows, steps] advantages, normalised over those of all replicas."""
    advantages = tf.pad((returns - values)[:, :-1], [[0, 0], [0, 1]])  # The last step has none.
    context = tf.distribute.get_replica_context()
    centred = advantages - context.all_reduce("mean", tf.reduce_mean(advantages))
    variance = context.all_reduce("mean", tf.reduce_mean(tf.square(centred)))
    return centred * tf.math.rsqrt(variance + _VARIANCE_EPSILON)


@gin.configurable(module="agents")
class DistributedPPOAgentConfig(PPOAgentConfig):
    """The agent has a replica on each of `devices`, or else those of the current strategy.

    The loss is the mean over the batch of all replicas, times `loss_scaling_factor`.
    """

    def __init__(
        self,
        *,
        time_step_spec: Any,
        action_spec: tf.TensorSpec,
        learning_rate: float = 4e-4,
        loss_scaling_factor: float = 1.0,
        devices: Sequence[str] = (),
        value_network: NetworkFactory = networks.ConstantValueNetwork,
    ) -> None:
        super().__init__(
            time_step_spec=time_step_spec,
            action_spec=action_spec,
            learning_rate=learning_rate,
            value_network=value_network,
        )
        require_positive("DistributedPPOAgentConfig", loss_scaling_factor=loss_scaling_factor)
        self._loss_scaling_factor = loss_scaling_factor
        self._devices = devices

    def create_agent(self, preprocessing_layers: Any, policy_network: NetworkFactory) -> TFAgent:
        with _mirrored(self._devices).scope() if self._devices else contextlib.nullcontext():
            defaults = unbound(
                PPOAgent,
                optimizer=tf.keras.optimizers.Adam(self._learning_rate, epsilon=1e-5),
                entropy_regularization=0.01,
                value_pred_loss_coef=0.0,
                value_clipping=None,
                aggregate_losses_across_replicas=True,
                **PLAIN_CLIPPED_PPO,
            )
            return DistributedPPOAgent(
                self.time_step_spec,
                self.action_spec,
                loss_scaling_factor=self._loss_scaling_factor,
                **self._networks(preprocessing_layers, policy_network),
                **defaults,
            )


def _mirrored(devices: Sequence[str]) -> tf.distribute.Strategy:
    """Any number of CPU:n will do: TensorFlow puts those that it lacks on the first."""
    known = [each.name.removeprefix("/device:") for each in tf.config.list_logical_devices()]
    if not all(name in known or str(name).removeprefix("CPU:").isdigit() for name in devices):
        raise InputError(
            f"DistributedPPOAgentConfig.devices is {devices!r}. Make it a list from {known}."
        )
    # The default, collective operations, waits for ever when two replicas share a device.
    return tf.distribute.MirroredStrategy(list(devices), tf.distribute.ReductionToOneDevice())
