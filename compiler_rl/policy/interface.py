"""What the collector and the launcher ask of any kind of policy."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm.wire import Header, TensorSpec

# What a sampling policy records beside each action, under the names that MLGO's traces use.
LOGITS = "CategoricalProjectionNetwork_logits"
LOC = "NormalProjectionNetwork_loc"
SCALE = "NormalProjectionNetwork_scale"


@dataclasses.dataclass(frozen=True)
class Action:
    """A decision: one of `choices`, or, if there are none, a number from `low` to `high`.

    Networks and agents work with such a number as a *unit* value from -1 to 1.
    """

    name: str
    choices: int = 0
    mask: str | None = None  # The feature that is 1 for each allowed choice.
    low: float = -1.0
    high: float = 1.0
    logarithmic: bool = False

    @property
    def is_discrete(self) -> bool:
        return self.choices > 0

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int64 if self.is_discrete else np.float32)

    @property
    def centre_and_radius(self) -> tuple[float, float]:
        """The line that takes unit values to the compiler's values, or to their logarithms."""
        low, high = map(math.log if self.logarithmic else float, (self.low, self.high))
        return (high + low) / 2, (high - low) / 2

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        centre, radius = self.centre_and_radius
        value = np.float32(centre) + np.float32(radius) * unit.astype(np.float32)
        return np.exp(value) if self.logarithmic else value

    def to_unit(self, value: np.ndarray) -> np.ndarray:
        centre, radius = self.centre_and_radius
        if self.logarithmic:
            value = np.log(np.maximum(value, np.finfo(np.float32).tiny))
        return ((value - centre) / radius).astype(np.float32)


class Actor(Protocol):
    """Makes the decisions of one module, in order."""

    def act(self, observation: bytes) -> float: ...

    def policy_info(self) -> dict[str, np.ndarray]:
        """One row per decision so far, of whatever a learner needs to know about the sampling."""


class Policy(Protocol):
    """Plain data that can be pickled and sent to a worker."""

    @property
    def problem(self) -> str: ...

    @property
    def metadata(self) -> Mapping[str, Any]:
        """Where it comes from: `triple` and `llvm_version`, if known."""

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        """An actor that samples from `seed`, or is greedy without one.

        Raises `InputError` if `header` lacks a feature that the policy needs.
        """


def require_features(wanted: Sequence[TensorSpec], offered: Sequence[TensorSpec]) -> None:
    sizes = {spec.name: spec.size for spec in offered}
    missing = [
        f"{spec.name}{list(spec.shape)}" for spec in wanted if sizes.get(spec.name) != spec.size
    ]
    if missing:
        raise InputError(
            f"The policy needs features that are not supplied: {', '.join(missing)}. Use the "
            "clang and the settings that it was trained with, or train it again with these."
        )
