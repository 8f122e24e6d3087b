"""The actors and the critic of the off-policy agents with a continuous action."""

import math
from collections.abc import Sequence
from typing import Any

import gin
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.networks import encoding_network, network
from tf_agents.utils import common

from compiler_rl.agents.networks import HIDDEN_LAYERS


@gin.configurable(module="agents")
class DeterministicActorNetwork(network.Network):
    """tanh of one output, scaled to the action's range."""

    def __init__(
        self,
        input_tensor_spec: Any,
        action_spec: tf.TensorSpec,
        fc_layer_params: Sequence[int] = HIDDEN_LAYERS,
        activation_fn: Any = tf.nn.relu,
        preprocessing_layers: Any = None,
        preprocessing_combiner: Any = None,
        name: str = "DeterministicActorNetwork",
    ) -> None:
        super().__init__(input_tensor_spec, name=name)
        self._action_spec = action_spec
        self._encoder = encoding_network.EncodingNetwork(
            input_tensor_spec,
            preprocessing_layers,
            preprocessing_combiner,
            fc_layer_params=fc_layer_params,
            activation_fn=activation_fn,
        )
        self._output_layer = tf.keras.layers.Dense(1, "tanh", kernel_initializer="zeros")

    def call(
        self, observation: Any, step_type: Any = None, network_state: Any = ()
    ) -> tuple[tf.Tensor, Any]:
        unit = self._output_layer(self._encoder(observation)[0])
        return common.scale_to_spec(unit, self._action_spec), network_state


@gin.configurable(module="agents")
class SquashedActorNetwork(network.Network):
    """tanh of a normal variable, scaled to the action's range."""

    def __init__(
        self,
        input_tensor_spec: Any,
        action_spec: tf.TensorSpec,
        fc_layer_params: Sequence[int] = HIDDEN_LAYERS,
        activation_fn: Any = tf.nn.relu,
        initial_deviation: float = 0.1,
        preprocessing_layers: Any = None,
        preprocessing_combiner: Any = None,
        name: str = "SquashedActorNetwork",
    ) -> None:
        super().__init__(input_tensor_spec, name=name)
        self._action_spec = action_spec
        self._encoder = encoding_network.EncodingNetwork(
            input_tensor_spec,
            preprocessing_layers,
            preprocessing_combiner,
            fc_layer_params=fc_layer_params,
            activation_fn=activation_fn,
        )
        bias = tf.constant_initializer([0.0, math.log(initial_deviation)])
        self._output_layer = tf.keras.layers.Dense(
            2, kernel_initializer="zeros", bias_initializer=bias
        )

    def call(
        self, observation: Any, step_type: Any = None, network_state: Any = ()
    ) -> tuple[SquashToSpecNormal, Any]:
        loc, log_scale = tf.unstack(self._output_layer(self._encoder(observation)[0]), axis=-1)
        normal = tfp.distributions.Normal(loc, tf.exp(log_scale))
        return SquashToSpecNormal(normal, self._action_spec), network_state


@gin.configurable(module="agents")
class ActionValueNetwork(network.Network):
    """The value of a continuous action. It sees observations clipped to `observation_limit`."""

    def __init__(
        self,
        observation_spec: Any,
        action_spec: tf.TensorSpec,
        fc_layer_params: Sequence[int] = HIDDEN_LAYERS,
        observation_limit: float = math.inf,
        preprocessing_layers: Any = None,
        preprocessing_combiner: Any = None,
        name: str = "ActionValueNetwork",
    ) -> None:
        super().__init__((observation_spec, action_spec), name=name)
        self._limit = observation_limit
        self._encoder = encoding_network.EncodingNetwork(
            observation_spec, preprocessing_layers, preprocessing_combiner
        )
        self._stack = [tf.keras.layers.Dense(size, "relu") for size in fc_layer_params]
        self._stack.append(tf.keras.layers.Dense(1, kernel_initializer="zeros"))

    def call(
        self, inputs: tuple[Any, tf.Tensor], step_type: Any = None, network_state: Any = ()
    ) -> tuple[tf.Tensor, Any]:
        observation, action = inputs
        state = tf.cast(self._encoder(observation)[0], tf.float32)
        state = tf.clip_by_value(state, -self._limit, self._limit)
        values = tf.concat([state, tf.reshape(action, [-1, 1])], axis=1)
        for layer in self._stack:
            values = layer(values)
        return values[:, 0], network_state
