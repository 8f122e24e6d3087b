"""Rewards for exploring. Only their order and spread matter: `WithBonus` standardises them."""

from typing import Protocol

import gin
import numpy as np
import tensorflow as tf

from compiler_rl.agents.mutual_information import Estimator
from compiler_rl.agents.perceptron import Perceptron
from compiler_rl.storage import archive
from compiler_rl.training.learner import Setup
from compiler_rl.training.replay.steps import Steps, decision_size

_GRADIENT_STEPS = 20  # Per update.
_BATCH_SIZE = 256


class Bonus(Protocol):
    def rewards(self, steps: Steps, random: np.random.Generator) -> np.ndarray:
        """The bonus of each step. It then learns from them."""

    def state(self) -> archive.Arrays: ...

    def restore(self, state: archive.Arrays) -> None: ...


@gin.configurable(module="bonuses", denylist=["setup"])
class Novelty:
    """Random network distillation (Burda et al., 2019): the error in predicting a fixed network.

    Its input includes the action, since no later step's reward reaches back to a decision.
    """

    def __init__(self, setup: Setup) -> None:
        self._action = setup.blueprint.action
        size = decision_size(self._action, setup.blueprint.normaliser.shape)
        self._target = Perceptron((size, 64, 16), [setup.seed, 0], learning_rate=0.0)
        self._predictor = Perceptron((size, 64, 64, 16), [setup.seed, 1], learning_rate=3e-3)
        self._step = self._predictor.minimiser(lambda inputs: tf.reduce_mean(self._errors(inputs)))

    def rewards(self, steps: Steps, random: np.random.Generator) -> np.ndarray:
        inputs = steps.decisions(self._action)
        errors = np.sqrt(self._errors(inputs))
        for index in batches(len(steps), random):
            self._step(inputs[index])
        return errors

    def state(self) -> archive.Arrays:
        return self._predictor.state()

    def restore(self, state: archive.Arrays) -> None:
        self._predictor.restore(state)

    def _errors(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.square(self._predictor(inputs) - self._target(inputs)), -1)[0]


@gin.configurable(module="bonuses", denylist=["setup"])
class Influence:
    """The mutual information between an action and the next observation, given the present one.

    It is what both observations tell about the action, less what the present one tells alone.
    """

    def __init__(self, setup: Setup) -> None:
        self._action = action = setup.blueprint.action
        self._estimator = Estimator(
            setup.mutual_information,
            2 * int(np.prod(setup.blueprint.normaliser.shape)),
            max(action.choices, 1),
            discrete=action.is_discrete,
            seed=setup.seed,
            members=2,
        )

    def rewards(self, steps: Steps, random: np.random.Generator) -> np.ndarray:
        now, continues = steps.observation.reshape(len(steps), -1), steps.following > 0
        later = np.roll(now, -1, axis=0) * continues[:, None]
        x = np.stack([np.hstack([now, later]), np.hstack([now, np.zeros_like(later)])])
        y = np.stack([steps.action_inputs(self._action)] * 2)
        with_later, alone = self._estimator.pointwise(x, y, random)
        for index in batches(len(steps), random):
            self._estimator.train(x[:, index], y[:, index], random)
        return (with_later - alone) * continues

    def state(self) -> archive.Arrays:
        return self._estimator.state()

    def restore(self, state: archive.Arrays) -> None:
        self._estimator.restore(state)


def batches(count: int, random: np.random.Generator) -> np.ndarray:
    """The indices of the steps for one update of a small network, by batch."""
    return random.integers(count, size=(_GRADIENT_STEPS, _BATCH_SIZE))
