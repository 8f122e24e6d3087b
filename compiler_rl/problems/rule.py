"""A policy that is a formula."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor


@dataclasses.dataclass(frozen=True)
class Rule:
    problem: str
    decide: Callable[[np.void], float]  # Takes one observation, indexed by feature name.
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    feature_set: str = "llvm"  # For inlining, the set that it reads.

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        return _Actor(self.decide, tensors.record_type(header.features))


@dataclasses.dataclass(frozen=True)
class _Actor:
    decide: Callable[[np.void], float]
    record: np.dtype

    def act(self, observation: bytes) -> float:
        return self.decide(np.frombuffer(observation, self.record)[0])

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}
