"""The small networks that learn beside an agent: discriminators, predictors and estimators."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from compiler_rl.agents import variables
from compiler_rl.storage.archive import Arrays


class _Layer(tf.Module):
    def __init__(self, kernel: np.ndarray) -> None:
        super().__init__()
        members, _, outputs = kernel.shape
        self.kernel = tf.Variable(kernel, dtype=tf.float32)
        self.bias = tf.Variable(tf.zeros((members, 1, outputs)))


class Perceptron(tf.Module):
    """ReLU layers of `sizes`, the input first, with their optimiser.

    It holds `members` independent networks, which train in one pass: inputs and outputs are
    [members, batch, size]. A single member also takes [batch, size].
    """

    def __init__(
        self, sizes: Sequence[int], seed: Sequence[int], learning_rate: float, members: int = 1
    ) -> None:
        super().__init__()
        random = np.random.default_rng(seed)
        self._layers = [
            _Layer(random.normal(0, ins**-0.5, (members, ins, outs)))
            for ins, outs in itertools.pairwise(sizes)
        ]
        self._optimizer = tf.keras.optimizers.Adam(learning_rate, jit_compile=False)
        self._optimizer.build(self._weights)

    @property
    def _weights(self) -> list[tf.Variable]:
        return [weight for layer in self._layers for weight in (layer.kernel, layer.bias)]

    def __call__(self, inputs: tf.Tensor | np.ndarray) -> tf.Tensor:
        values = tf.cast(inputs, tf.float32)
        for index, layer in enumerate(self._layers):
            values = (tf.nn.relu(values) if index else values) @ layer.kernel + layer.bias
        return values

    def minimiser(self, loss: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        """A function that makes one gradient step on `loss` of its arguments, and returns it."""

        def step(*arguments: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                value = loss(*arguments)
            self._optimizer.minimize(value, self._weights, tape)
            return value

        return tf.function(step, autograph=False, reduce_retracing=True)

    def state(self) -> Arrays:
        return variables.state(self)

    def restore(self, state: Arrays) -> None:
        variables.restore(self, state, [*self._weights, *self._optimizer.variables])
