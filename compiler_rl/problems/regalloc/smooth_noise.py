"""Exploring priorities with one random function of the features for a whole compile.

Only the order of priorities matters. Fresh noise for each live range shuffles that order, and the
effects of a hundred small swaps cancel. This tries one coherent idea per rollout instead, such as
"heavy ranges earlier". Each action is still drawn from the policy's Gaussian, so its likelihood
holds. The method is state-dependent exploration (Rückstieß et al., 2008).
"""

import numpy as np

from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import LOC, SCALE, require_features
from compiler_rl.policy.portable import PortablePolicy


class SmoothNoiseActor:
    """Samples from a policy with a Gaussian head."""

    def __init__(self, policy: PortablePolicy, header: Header, seed: int) -> None:
        require_features(policy.normaliser.layout.specs, header.features)
        self._policy = policy
        self._read = policy.normaliser.layout.reader(header)
        draws = np.random.default_rng(seed).standard_normal(1 + policy.normaliser.shape[-1])
        self._offset, self._direction = draws[0], draws[1:]
        self._distributions: list[tuple[float, float]] = []
        # Many live ranges of a module are alike, and equal ones get equal noise.
        self._known: dict[bytes, tuple[float, float, float]] = {}

    def act(self, observation: bytes) -> float:
        if observation not in self._known:
            self._known[observation] = self._sample(observation)
        priority, loc, scale = self._known[observation]
        self._distributions.append((loc, scale))
        return priority

    def policy_info(self) -> dict[str, np.ndarray]:
        loc, scale = np.array(self._distributions, np.float32).reshape(-1, 2).T
        return {LOC: loc, SCALE: scale}

    def _sample(self, observation: bytes) -> tuple[float, float, float]:
        inputs = self._policy.normaliser.normalise(self._read(observation))
        mean, deviation = self._policy.outputs(inputs)[0]
        loc, scale, vector = np.tanh(mean), np.logaddexp(0, deviation), inputs[0]
        # Standard normal weights on a vector of length 1 give a standard normal draw.
        draw = (self._offset + self._direction @ vector) / np.sqrt(1 + vector @ vector)
        return self._policy.action.from_unit(np.asarray(loc + scale * draw)).item(), loc, scale
