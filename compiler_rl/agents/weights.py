"""Moving weights between a Keras network and a portable policy's layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.keras_layers.bias_layer import BiasLayer
from tf_agents.networks import Network

from compiler_rl.errors import InputError
from compiler_rl.policy.portable import ACTIVATIONS, Dense, Head, PortablePolicy


class Weights:
    """A network seen as a chain of dense layers."""

    def __init__(self, network: Network, head: Head, preprocessing: Any = None) -> None:
        """A `preprocessing` layer that scales and shifts each input is folded into the first."""
        self._network = network
        self._head = head
        self._scale, self._shift = np.ones(1, np.float32), np.zeros(1, np.float32)
        if preprocessing is not None:
            zeros = tf.zeros((1, *network.input_tensor_spec.shape))
            shift, at_one = (np.asarray(preprocessing(zeros + value)) for value in (0, 1))
            if not preprocessing.trainable_weights:  # Those are dense layers of the chain.
                self._scale, self._shift = (
                    each.reshape(-1, each.shape[-1])[0] for each in (at_one - shift, shift)
                )
            if not self._scale.all():
                raise self._refusal("its preprocessing drops an input, as Features.exclude can")
        kinds = (tf.keras.layers.Dense, BiasLayer)
        self._chain = [layer for layer in _leaves(network) if isinstance(layer, kinds)]
        # TF-Agents' Gaussian computes its deviation beside the last layer, not in it.
        self._deviation = self._chain.pop() if head == Head.GAUSSIAN and self._chain else None
        if not self._chain:
            raise self._refusal("it has no dense layer")
        for layer in self._chain:
            if not isinstance(layer, tf.keras.layers.Dense) or not layer.use_bias:
                raise self._refusal("it has a layer that is not dense with a bias")
            if layer.activation.__name__ not in ACTIVATIONS:
                raise self._refusal(f"it uses the activation {layer.activation.__name__}")

    def read(self) -> tuple[Dense, ...]:
        layers = [
            Dense(layer.kernel.numpy(), layer.bias.numpy(), layer.activation.__name__)
            for layer in self._chain
        ]
        kernel, bias, activation = layers[0].kernel, layers[0].bias, layers[0].activation
        layers[0] = Dense(self._scale[:, None] * kernel, bias + self._shifted(kernel), activation)
        if self._deviation is not None:
            mean = layers.pop()
            kernel = getattr(self._deviation, "kernel", np.zeros_like(mean.kernel))
            bias = np.append(mean.bias, self._deviation.bias.numpy())
            layers.append(Dense(np.hstack([mean.kernel, np.asarray(kernel)]), bias))
        if self._head == Head.DETERMINISTIC:  # The head applies the final tanh.
            layers[-1] = Dense(layers[-1].kernel, layers[-1].bias)
        return tuple(layers)

    def write(self, layers: Sequence[Dense]) -> None:
        kernel = layers[0].kernel / self._scale[:, None]
        layers = [Dense(kernel, layers[0].bias - self._shifted(kernel)), *layers[1:]]
        for target, layer in zip(self._chain, layers, strict=True):
            target.kernel.assign(layer.kernel[:, : target.units])
            target.bias.assign(layer.bias[: target.units])
        if self._deviation is not None:
            self._deviation.bias.assign(tf.reshape(layers[-1].bias[1:], self._deviation.bias.shape))
            if hasattr(self._deviation, "kernel"):
                self._deviation.kernel.assign(layers[-1].kernel[:, 1:])

    def verify(self, policy: PortablePolicy) -> None:
        """Refuses the network unless `policy`, read from it, computes the same function."""
        inputs = np.random.default_rng(0).normal(0, 2, (16, *policy.normaliser.shape))
        inputs = inputs.astype(np.float32)
        step_type = tf.zeros(len(inputs), tf.int32)
        try:
            output, _ = self._network(tf.constant(policy.with_constants(inputs)), step_type, ())
            ours = policy.outputs(inputs)
            if not self._head.is_discrete:
                ours = np.tanh(ours[:, 0])
            same = np.allclose(self._greedy_part(output).reshape(ours.shape), ours, atol=1e-4)
        except (AttributeError, ValueError, tf.errors.OpError):
            same = False
        covered = sum(len(layer.weights) for layer in (*self._chain, self._deviation) if layer)
        if not same or covered != len(self._network.trainable_weights):
            raise self._refusal(f"it is not a chain of dense layers with a {self._head} head")

    def _shifted(self, kernel: np.ndarray) -> np.ndarray:
        """What the preprocessing's shift adds to the first layer's outputs."""
        return (self._shift[:, None] * kernel).sum(axis=0)

    def _greedy_part(self, output: Any) -> np.ndarray:
        if tf.is_tensor(output):
            return np.asarray(output)
        return np.asarray(output.logits_parameter() if self._head.is_discrete else output.mode())

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"A portable policy cannot express {type(self._network).__name__}: {reason}. "
            f"Choose a network of dense layers with the activations {', '.join(ACTIVATIONS)}."
        )


def _leaves(network: Network) -> list[tf.keras.layers.Layer]:
    """Keras's layers in the order in which they were attached."""
    return list(network._flatten_layers(recursive=True, include_self=False))
