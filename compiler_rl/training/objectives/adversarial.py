"""Discriminator-actor-critic (Kostrikov et al., 2019): a reward for passing as the teacher."""

import dataclasses
from collections.abc import Mapping

import gin
import numpy as np
import tensorflow as tf

from compiler_rl.agents.networks import HIDDEN_LAYERS
from compiler_rl.agents.perceptron import Perceptron
from compiler_rl.settings import require_at_least, require_between
from compiler_rl.storage.archive import Arrays
from compiler_rl.training.learner import Setup
from compiler_rl.training.objectives.objective import Objective
from compiler_rl.training.replay.steps import Steps, decision_size

_BATCH_SIZE = 256
_LEARNING_RATE = 3e-3


@gin.configurable(module="objectives", denylist=["setup"])
class Adversarial(Objective):
    """The reward is the discriminator's log-odds that a decision is a demonstration.

    The discriminator makes `steps` gradient steps per update. `entropy_weight` keeps it unsure,
    and `gradient_penalty` keeps its slope near 1 (Gulrajani et al., 2017).
    """

    uses_problem_reward = False
    uses_demonstrations = True

    def __init__(
        self,
        setup: Setup,
        steps: int = 20,
        entropy_weight: float = 1e-3,
        gradient_penalty: float = 0.01,
    ) -> None:
        require_at_least("Adversarial", 1, steps=steps)
        require_between(
            "Adversarial", 0, entropy_weight=entropy_weight, gradient_penalty=gradient_penalty
        )
        self._action = setup.blueprint.action
        self._steps = steps
        self._entropy_weight, self._gradient_penalty = entropy_weight, gradient_penalty
        size = decision_size(self._action, setup.blueprint.normaliser.shape)
        self._discriminator = Perceptron((size, *HIDDEN_LAYERS, 1), [setup.seed], _LEARNING_RATE)
        self._step = self._discriminator.minimiser(self._loss)

    def update(
        self, steps: Steps, demonstrations: Steps | None, random: np.random.Generator
    ) -> Mapping[str, float]:
        assert demonstrations is not None
        for _ in range(self._steps):
            own, shown = (
                source[random.integers(len(source), size=_BATCH_SIZE)].decisions(self._action)
                for source in (steps, demonstrations)
            )
            between = own + random.random((_BATCH_SIZE, 1), np.float32) * (shown - own)
            loss = self._step(own, shown, between)
        return {"discriminator_loss": float(loss)}

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        log_odds = self._discriminator(steps.decisions(self._action))
        return dataclasses.replace(steps, reward=log_odds.numpy().ravel())

    def state(self) -> Arrays:
        return self._discriminator.state()

    def restore(self, state: Arrays) -> None:
        self._discriminator.restore(state)

    def _loss(self, own: tf.Tensor, shown: tf.Tensor, between: tf.Tensor) -> tf.Tensor:
        # The log-odds of the right answer.
        right = tf.concat([-self._discriminator(own), self._discriminator(shown)], axis=1)
        surprise = tf.nn.softplus(-right)
        entropy = surprise + tf.sigmoid(-right) * right
        with tf.GradientTape() as tape:
            tape.watch(between)
            log_odds = self._discriminator(between)
        slope = tf.sqrt(tf.reduce_sum(tf.square(tape.gradient(log_odds, between)), -1) + 1e-12)
        penalty = self._gradient_penalty * tf.reduce_mean(tf.square(slope - 1))
        return tf.reduce_mean(surprise - self._entropy_weight * entropy) + penalty
