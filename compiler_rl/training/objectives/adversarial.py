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

    Where the action is a choice, `random_share` of the agent's steps get a random one. Without
    that, whatever the teacher does rarely and the agent never would earn the most, and the greedy
    policy would swing to doing it everywhere.
    """

    uses_problem_reward = False
    uses_demonstrations = True

    def __init__(
        self,
        setup: Setup,
        steps: int = 20,
        entropy_weight: float = 1e-3,
        gradient_penalty: float = 0.01,
        random_share: float = 0.7,
    ) -> None:
        require_between("Adversarial", 0, 1, random_share=random_share)
        require_at_least("Adversarial", 1, steps=steps)
        require_between(
            "Adversarial", 0, entropy_weight=entropy_weight, gradient_penalty=gradient_penalty
        )
        self._action = setup.blueprint.action
        self._steps = steps
        self._random_share = random_share if self._action.is_discrete else 0
        self._looks_ahead = setup.replay.discount > 0
        self._entropy_weight, self._gradient_penalty = entropy_weight, gradient_penalty
        size = decision_size(self._action, setup.blueprint.normaliser.shape)
        self._discriminator = Perceptron((size, *HIDDEN_LAYERS, 1), [setup.seed], _LEARNING_RATE)
        self._step = self._discriminator.minimiser(self._loss)

    def update(
        self, steps: Steps, demonstrations: Steps | None, random: np.random.Generator
    ) -> Mapping[str, float]:
        assert demonstrations is not None
        for _ in range(self._steps):
            batch, demonstrated = (
                source[random.integers(len(source), size=_BATCH_SIZE)]
                for source in (steps, demonstrations)
            )
            own = self._varied(batch, random).decisions(self._action)
            shown = demonstrated.decisions(self._action)
            between = own + random.random((_BATCH_SIZE, 1), np.float32) * (shown - own)
            loss = self._step(own, shown, between)
        return {"discriminator_loss": float(loss)}

    def label(self, steps: Steps, random: np.random.Generator) -> Steps:
        if not self._looks_ahead:  # Else the next step must be the one that followed the action.
            steps = self._varied(steps, random)
        log_odds = self._discriminator(steps.decisions(self._action))
        return dataclasses.replace(steps, reward=log_odds.numpy().ravel())

    def state(self) -> Arrays:
        return self._discriminator.state()

    def restore(self, state: Arrays) -> None:
        self._discriminator.restore(state)

    def _varied(self, steps: Steps, random: np.random.Generator) -> Steps:
        if not self._random_share:
            return steps
        allowed = steps.observation[..., -1] != 0 if self._action.mask else True
        drawn = (allowed * random.uniform(1, 2, (len(steps), self._action.choices))).argmax(axis=1)
        action = np.where(random.random(len(steps)) < self._random_share, drawn, steps.action)
        return dataclasses.replace(steps, action=action)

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
