"""What the experiments so far say about the bytes that inlining a call adds.

That is the site's first guess, plus an error that all sites of the callee share, plus one of its
own. Each error is normally distributed, and a measurement narrows it as in a Kalman filter.
"""

import collections
import dataclasses
import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from compiler_rl.credit.program import EVERY, Flip
from compiler_rl.search.levers.inlining.guesses import Guesses

# Deviations, as bytes plus a share of the first guess.
_SHARED_ERROR = (5.0, 0.2)
_OWN_ERROR = (5.0, 0.12)
_BELIEVED = 3.0  # Deviations. A larger surprise at one site does not carry over to the others.
_DRIFT = 0.35  # The share of a site's own error that comes back when its caller changes.


class Estimate(NamedTuple):
    mean: float
    variance: float

    def expected_saving(self) -> float:
        """The mean bytes saved by a change in size that is kept only if it is negative."""
        deviation = math.sqrt(self.variance) + 1e-3
        # Now and then inlining lets a whole body fold away, so the tails are heavy.
        usual, rare = (_positive_part(-self.mean, k * deviation) for k in (1, 3))
        return 0.95 * usual + 0.05 * rare


@dataclasses.dataclass
class Beliefs:
    # The error that a callee's sites share: its mean, and the weight of the evidence.
    shared: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    # By (caller, callee, occurrence): bytes per copy, their variance, and the edits at the time.
    measured: dict[tuple[str, str, int], tuple[float, float, int]] = dataclasses.field(
        default_factory=dict
    )
    edits: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    sizes: dict[str, float] = dataclasses.field(default_factory=dict)  # When last emitted.
    stuck: set[str] = dataclasses.field(default_factory=set)  # Stayed with every call inlined.
    # By move: how often it was tried, and the edits when that last settled the matter.
    tried: dict[int, tuple[int, int]] = dataclasses.field(default_factory=dict)
    guesses: Guesses = dataclasses.field(default_factory=Guesses)

    def estimate(self, flips: Sequence[Flip]) -> Estimate:
        """The change in the callers' sizes from `flips`, whose callees are of one family."""
        mean = variance = shared = 0.0
        for flip in flips:
            growth, own_variance, shared_deviation = self._per_copy(flip)
            mean += flip.weight * growth
            variance += _spread(flip) * own_variance
            shared += flip.weight * shared_deviation
        return Estimate(mean, variance + shared**2)

    def observe(self, flips: Sequence[Flip], change: float) -> None:
        """Shares a measured `change` among `flips` by how uncertain each was."""
        priors = {flip: self._per_copy(flip) for flip in flips if flip.copies}
        variances = {
            flip: _spread(flip) * own + (flip.copies * shared) ** 2
            for flip, (_, own, shared) in priors.items()
        }
        total = sum(variances.values())
        surprise = change - sum(flip.weight * prior[0] for flip, prior in priors.items())
        by_callee = collections.defaultdict[str, float](float)
        for flip, variance in variances.items():
            by_callee[flip.callee] += variance
        for flip, (growth, own, shared) in priors.items():
            share = variances[flip] / total
            growth += surprise * share / flip.weight
            # Flips of one callee are tried together again, and their sum is known exactly.
            doubt = 1 - by_callee[flip.callee] / total * (1 + share) / 2
            self.measured[flip.caller, flip.callee, flip.occurrence] = (
                growth,
                (own + shared**2) * max(doubt, 0),
                self._edits(flip),
            )
            if shared:
                error, evidence = self.shared.get(flip.callee, (0.0, 0.0))
                # A whole body may have folded away here, which says little about other callers.
                most = _BELIEVED * math.sqrt(own + shared**2)
                news = min(max(growth - flip.growth - error, -most), most)
                error += news * share / (evidence + share + 0.7)
                self.shared[flip.callee] = (error, evidence + share)

    def note_try(self, flips: Sequence[Flip], *, conclusive: bool) -> None:
        identity = _identity(flips)
        count, _ = self.tried.get(identity, (0, -1))
        self.tried[identity] = (count + 1, sum(map(self._edits, flips)) if conclusive else -1)

    def tries(self, flips: Sequence[Flip]) -> float:
        """How often `flips` were tried. Infinite if another try would give the same result."""
        count, edits = self.tried.get(_identity(flips), (0, -1))
        return math.inf if edits == sum(map(self._edits, flips)) else count

    def _per_copy(self, flip: Flip) -> tuple[float, float, float]:
        """The expected growth, the variance of its own error, and the shared error's deviation."""
        own = _deviation(_OWN_ERROR, flip.growth) ** 2
        if known := self.measured.get((flip.caller, flip.callee, flip.occurrence)):
            growth, variance, edits = known
            drift = min((self._edits(flip) - edits) * _DRIFT**2, 1)
            return growth, variance + own * drift + 0.01, 0.0
        if known := self.measured.get((flip.caller, flip.callee, EVERY)):
            return known[0], own, 0.0
        error, evidence = self.shared.get(flip.callee, (0.0, 0.0))
        shared = _deviation(_SHARED_ERROR, flip.growth) / math.sqrt(1 + evidence / 0.7)
        return flip.growth + error, own, shared

    def _edits(self, flip: Flip) -> int:
        return self.edits[flip.caller] + 3 * self.edits[flip.callee]


def _identity(flips: Sequence[Flip]) -> int:
    text = ascii(sorted(flip[:4] for flip in flips)).encode() + b"late" * flips[0].late
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest())


def _positive_part(mean: float, deviation: float) -> float:
    """The expectation of max(x, 0) for a normally distributed x."""
    z = mean / deviation
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return deviation * (density + z * math.erfc(-z / math.sqrt(2)) / 2)


def _spread(flip: Flip) -> float:
    """Copies of a call err partly alike: more than independent ones would, less than equal ones."""
    return max(flip.copies, flip.copies**1.5)


def _deviation(error: tuple[float, float], growth: float) -> float:
    return error[0] + error[1] * abs(growth)
