"""The small networks that learn beside an agent: discriminators, predictors and estimators."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from compiler_rl.storage.archive import Arrays


class Perceptron:
    """ReLU layers of `sizes`, the input first, with their optimiser.

    It holds `members` independent networks, which train in one pass: inputs and outputs are
    [members, batch, size]. A single member also takes [batch, size].
    """

    def __init__(
        self, sizes: Sequence[int], seed: Sequence[int], learning_rate: float, members: int = 1
    ) -> None:
        random = np.random.default_rng(seed)
        self._layers = [
            (
                tf.Variable(random.normal(0, ins**-0.5, (members, ins, outs)), dtype=tf.float32),
                tf.Variable(tf.zeros((members, 1, outs))),
            )
            for ins, outs in itertools.pairwise(sizes)
        ]
        self._weights = tf.nest.flatten(self._layers)
        self._optimizer = tf.keras.optimizers.Adam(learning_rate, jit_compile=False)
        self._optimizer.build(self._weights)

    def __call__(self, inputs: tf.Tensor | np.ndarray) -> tf.Tensor:
        values = tf.cast(inputs, tf.float32)
        for index, (kernel, bias) in enumerate(self._layers):
            values = (tf.nn.relu(values) if index else values) @ kernel + bias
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
        return {str(index): each.numpy() for index, each in enumerate(self._variables())}

    def restore(self, state: Arrays) -> None:
        for index, variable in enumerate(self._variables()):
            variable.assign(state[str(index)])

    def _variables(self) -> list[tf.Variable]:
        return [*self._weights, *self._optimizer.variables]
