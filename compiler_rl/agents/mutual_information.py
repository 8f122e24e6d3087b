"""Neural estimates of the mutual information between x and y, in nats.

Three bounds train a network T(x, y) to tell real pairs from pairs of the marginals (Belghazi et
al., 2018; Poole et al., 2019). The likelihood form predicts y from x instead, and measures how
much better that is than not knowing x (Barber and Agakov, 2003).
"""

import dataclasses
import math

import gin
import numpy as np
import tensorflow as tf

from compiler_rl.agents.perceptron import Perceptron
from compiler_rl.settings import require_one_of
from compiler_rl.storage import archive

BOUNDS = ("donsker_varadhan", "kl", "jensen_shannon", "likelihood")
MARGINALS = ("shuffle", "shift", "buffer", "double_buffer")
_HIDDEN_LAYERS = (32, 32)
_LEARNING_RATE = 5e-3
_BUFFER_SIZE = 2048
_LIMIT = 20.0  # Of an exponent.


@gin.configurable(module="agents")
@dataclasses.dataclass(frozen=True)
class MutualInformation:
    bound: str = "likelihood"
    # Where unrelated pairs come from: the batch's y in random order, or moved along by one; y from
    # earlier batches; or both x and y from earlier batches. The likelihood form needs none.
    marginal: str = "shuffle"

    def __post_init__(self) -> None:
        require_one_of("MutualInformation", BOUNDS, bound=self.bound)
        require_one_of("MutualInformation", MARGINALS, marginal=self.marginal)


class Estimator:
    """Makes `members` estimates at once: x and y are [members, batch, size].

    A `discrete` y is one-hot. The likelihood form takes any other y to be Gaussian.
    """

    def __init__(
        self,
        settings: MutualInformation,
        x_size: int,
        y_size: int,
        *,
        discrete: bool,
        seed: int,
        members: int = 1,
    ) -> None:
        self._settings, self._discrete = settings, discrete
        self._predicts = settings.bound == "likelihood"
        ends = (x_size, y_size * (1 if discrete else 2)) if self._predicts else (x_size + y_size, 1)
        sizes = (ends[0], *_HIDDEN_LAYERS, ends[1])
        self._network = Perceptron(sizes, [seed], _LEARNING_RATE, members)
        self._step = self._network.minimiser(self._loss)
        self._earlier = {
            name: np.zeros((members, 0, size), np.float32)
            for name, size in (("x", x_size), ("y", y_size))
        }

    def train(self, x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> None:
        """One gradient step."""
        x, y = x.astype(np.float32), y.astype(np.float32)
        self._step(x, y, *self._unrelated(x, y, random))

    def pointwise(self, x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """[members, batch]: about log p(y | x) / p(y). Its mean is the estimate."""
        x, y = x.astype(np.float32), y.astype(np.float32)
        if self._predicts:
            return np.asarray(self._log_likelihood(x, y) - self._log_marginal(y))
        real, unrelated = self._score(x, y), self._score(x, y[:, random.permutation(y.shape[1])])
        if self._settings.bound == "jensen_shannon":
            real, unrelated = real + 1, unrelated + 1  # Its best T is the KL bound's, less 1.
        return np.asarray(real - self._partition(unrelated))

    def state(self) -> archive.Arrays:
        return archive.nest("network", self._network.state()) | self._earlier

    def restore(self, state: archive.Arrays) -> None:
        self._network.restore(archive.unnest("network", state))
        self._earlier = {name: state[name] for name in self._earlier}

    def _unrelated(
        self, x: np.ndarray, y: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        marginal, count = self._settings.marginal, x.shape[1]
        if self._predicts or marginal == "shift":
            return x, np.roll(y, 1, axis=1)
        if marginal == "shuffle":
            return x, y[:, random.permutation(count)]
        pair = {"x": x, "y": y}
        for name in "xy" if marginal == "double_buffer" else "y":
            held = np.concatenate([self._earlier[name], pair[name]], axis=1)[:, -_BUFFER_SIZE:]
            self._earlier[name] = held
            pair[name] = held[:, random.integers(held.shape[1], size=count)]
        return pair["x"], pair["y"]

    def _loss(self, x: tf.Tensor, y: tf.Tensor, *unrelated_pairs: tf.Tensor) -> tf.Tensor:
        if self._predicts:
            return -tf.reduce_mean(self._log_likelihood(x, y))
        real, unrelated = self._score(x, y), self._score(*unrelated_pairs)
        if self._settings.bound == "jensen_shannon":
            return tf.reduce_mean(tf.nn.softplus(-real) + tf.nn.softplus(unrelated))
        return tf.reduce_mean(self._partition(unrelated) - real)

    def _score(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return self._network(tf.concat([x, y], axis=-1))[..., 0]

    def _partition(self, unrelated: tf.Tensor) -> tf.Tensor:
        """What a bound takes off the real pairs' score, as [members, 1]."""
        if self._settings.bound == "donsker_varadhan":
            count = tf.cast(tf.shape(unrelated)[1], tf.float32)
            return tf.reduce_logsumexp(unrelated, axis=1, keepdims=True) - tf.math.log(count)
        return tf.reduce_mean(tf.exp(tf.minimum(unrelated - 1, _LIMIT)), axis=1, keepdims=True)

    def _log_likelihood(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        outputs = self._network(x)
        if self._discrete:
            return tf.reduce_sum(y * tf.nn.log_softmax(outputs), axis=-1)
        mean, scale = tf.split(outputs, 2, axis=-1)
        return _log_normal(y, mean, tf.nn.softplus(scale))

    def _log_marginal(self, y: np.ndarray) -> tf.Tensor:
        mean = y.mean(axis=1, keepdims=True)
        if self._discrete:
            return tf.math.log(tf.reduce_sum(y * mean, axis=-1))
        return _log_normal(y, mean, y.std(axis=1, keepdims=True))


def _log_normal(value: tf.Tensor, mean: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    scale += 1e-3  # A y that x decides would otherwise have no bound.
    terms = tf.square((value - mean) / scale) / 2 + tf.math.log(scale * math.sqrt(2 * math.pi))
    return -tf.reduce_sum(terms, axis=-1)
