"""Evolution strategies (Salimans et al., 2017) on the portable policy's weights."""

import collections
from collections.abc import Mapping, Sequence

import gin
import numpy as np

from compiler_rl.agents.model import transplant
from compiler_rl.collect.task import derive_seed
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play
from compiler_rl.settings import require_at_least
from compiler_rl.storage.archive import Arrays
from compiler_rl.training.imitation import cloning
from compiler_rl.training.learner import Setup

_MOMENT_DECAYS = np.array([[0.9], [0.999]])  # Adam's.


@gin.configurable(module="learners", denylist=["setup"])
class EvolutionStrategies:
    """Compiles each module greedily under `pairs` mirrored perturbations of deviation `sigma`.

    With `layers`, only that many of the last layers change.
    """

    name = "EvolutionStrategies"

    def __init__(
        self,
        setup: Setup,
        pairs: int = 2,
        sigma: float = 0.1,
        learning_rate: float = 0.004,
        layers: int = 0,
    ) -> None:
        require_at_least("EvolutionStrategies", 1, pairs=pairs)
        require_at_least("EvolutionStrategies", 0, layers=layers)
        self._pairs, self._sigma, self._learning_rate = pairs, sigma, learning_rate
        self._policy = cloning.cloning_model(setup.blueprint, setup.seed).policy()
        self._moments = np.zeros((2, len(self._policy.weights())))
        self._moving = sum(
            each.kernel.size + each.bias.size for each in self._policy.layers[-layers:]
        )
        self._updates = 0

    def policy(self) -> PortablePolicy:
        return self._policy

    def start_from(self, policy: PortablePolicy) -> None:
        self._policy = transplant(policy, self._policy)

    def plays(self, seed: int) -> Sequence[Play]:
        weights = self._policy.weights()
        # A play's tag is the seed of its direction, negated for the mirror image.
        return [
            Play(policy=self._policy.with_weights(weights + sign * step), tag=sign * tag)
            for tag in (1 + derive_seed(seed, pair) for pair in range(self._pairs))
            for step in [self._sigma * self._direction(tag)]
            for sign in (1, -1)
        ]

    def update(self, episodes: Sequence[Episode]) -> Mapping[str, float]:
        rises = collections.defaultdict[int, float](float)  # In cost, along each direction.
        for episode in episodes:
            rises[abs(episode.tag)] += episode.cost if episode.tag > 0 else -episode.cost
        spread = float(np.sqrt(np.mean(np.square([0, *rises.values()]))))
        if not spread:
            return {}
        # By rank, or the largest module would decide alone.
        values = np.array(list(rises.values()))
        ranks = np.sign(values) * (1 + np.abs(values).argsort().argsort()) / len(values)
        gradient = ranks @ np.array(list(map(self._direction, rises)))
        self._updates += 1
        self._moments += (1 - _MOMENT_DECAYS) * (np.stack([gradient, gradient**2]) - self._moments)
        mean, square = self._moments / (1 - _MOMENT_DECAYS**self._updates)
        step = self._learning_rate * mean / (np.sqrt(square) + 1e-8)
        self._policy = self._policy.with_weights(self._policy.weights() - step)
        return {"cost_spread": spread, "step_norm": float(np.linalg.norm(step))}

    def state(self) -> Arrays:
        return {"moments": self._moments, "updates": np.array(self._updates)}

    def restore(self, state: Arrays) -> None:
        self._moments, self._updates = state["moments"].copy(), int(state["updates"])

    def _direction(self, tag: int) -> np.ndarray:
        direction = np.random.default_rng(tag).standard_normal(self._moments.shape[1], np.float32)
        direction[: -self._moving] = 0
        return direction
