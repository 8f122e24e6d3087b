"""The networks that TF-Agents lacks, and the choice of a network for an observation."""

from collections.abc import Callable, Sequence
from typing import Any

import gin
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.networks import actor_distribution_network, network, q_network
from tf_agents.specs import distribution_spec, tensor_spec
from tf_agents.utils import nest_utils

from compiler_rl.agents.defaults import unbound
from compiler_rl.policy.portable import MASKED_SCORE

HIDDEN_LAYERS = (64, 64)


def actor_for(observation_spec: Any) -> Callable[..., network.Network]:
    if _has_columns(observation_spec):
        return ColumnActorNetwork
    return actor_distribution_network.ActorDistributionNetwork


def q_network_for(observation_spec: Any) -> Callable[..., network.Network]:
    return ColumnQNetwork if _has_columns(observation_spec) else q_network.QNetwork


def build(
    factory: Callable[..., network.Network],
    observation_spec: Any,
    action_spec: tf.TensorSpec,
    preprocessing_layers: Any,
    **defaults: Any,
) -> network.Network:
    """Calls `factory` with our defaults, and joins the observations if there are several."""
    defaults = {"fc_layer_params": HIDDEN_LAYERS, **defaults}
    if tf.nest.is_nested(observation_spec):
        several = len(tf.nest.flatten(observation_spec)) > 1
        if several or preprocessing_layers is None:
            defaults["preprocessing_combiner"] = tf.keras.layers.Lambda(_join)
    options = unbound(factory, **defaults)
    if preprocessing_layers is not None:
        options["preprocessing_layers"] = preprocessing_layers
    return factory(observation_spec, action_spec, **options)


def _join(observations: Any) -> tf.Tensor:
    parts = [tf.cast(part, tf.float32) for part in tf.nest.flatten(observations)]
    return tf.concat([tf.reshape(p, [-1, p.shape[1:].num_elements()]) for p in parts], axis=-1)


def _has_columns(observation_spec: Any) -> bool:
    return not tf.nest.is_nested(observation_spec) and observation_spec.shape.rank == 2


class _ColumnScores(tf.keras.layers.Layer):
    """Scores every column with the same weights. A column's last input is its mask."""

    def __init__(self, sizes: Sequence[int], activation: Any) -> None:
        super().__init__()
        self._stack = [tf.keras.layers.Dense(size, activation) for size in sizes]
        self._stack.append(tf.keras.layers.Dense(1))

    def call(self, columns: tf.Tensor) -> tf.Tensor:
        values = columns
        for layer in self._stack:
            values = layer(values)
        return tf.where(columns[..., -1] != 0, values[..., 0], MASKED_SCORE)


@gin.configurable(module="agents")
class ColumnQNetwork(network.Network):
    """A value per column of a [columns, inputs] observation."""

    def __init__(
        self,
        input_tensor_spec: tf.TensorSpec,
        action_spec: tf.TensorSpec,
        fc_layer_params: Sequence[int] = HIDDEN_LAYERS,
        activation_fn: Any = tf.nn.relu,
        name: str = "ColumnQNetwork",
    ) -> None:
        super().__init__(input_tensor_spec, name=name)
        self._scores = _ColumnScores(fc_layer_params, activation_fn)

    def call(
        self, observation: tf.Tensor, step_type: Any = None, network_state: Any = ()
    ) -> tuple[tf.Tensor, Any]:
        return self._scores(observation), network_state


@gin.configurable(module="agents")
class ColumnActorNetwork(network.DistributionNetwork):
    """A categorical distribution over the allowed columns of a [columns, inputs] observation."""

    def __init__(
        self,
        input_tensor_spec: tf.TensorSpec,
        action_spec: tf.TensorSpec,
        fc_layer_params: Sequence[int] = HIDDEN_LAYERS,
        activation_fn: Any = tf.nn.relu,
        name: str = "ColumnActorNetwork",
    ) -> None:
        output_spec = distribution_spec.DistributionSpec(
            tfp.distributions.Categorical,
            {"logits": tensor_spec.TensorSpec(input_tensor_spec.shape[:1], tf.float32)},
            sample_spec=action_spec,
            dtype=action_spec.dtype,
        )
        super().__init__(input_tensor_spec, (), output_spec, name)
        self._scores = _ColumnScores(fc_layer_params, activation_fn)

    def call(
        self, observation: tf.Tensor, step_type: Any = None, network_state: Any = ()
    ) -> tuple[Any, Any]:
        return self.output_spec.build_distribution(logits=self._scores(observation)), network_state


@gin.configurable(module="agents")
class ConstantValueNetwork(network.Network):
    """Predicts 0: rewards are already relative to the module's other rollouts."""

    def __init__(self, input_tensor_spec: Any, name: str = "ConstantValueNetwork") -> None:
        super().__init__(input_tensor_spec, name=name)

    def call(
        self, observation: Any, step_type: Any = None, network_state: Any = ()
    ) -> tuple[tf.Tensor, Any]:
        shape = nest_utils.get_outer_shape(observation, self.input_tensor_spec)
        return tf.zeros(shape), network_state
