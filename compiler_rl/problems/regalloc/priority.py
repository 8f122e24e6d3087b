"""Priority: the order in which live ranges get their registers, the highest first."""

import dataclasses

import numpy as np

from compiler_rl.advisors.channel import fifo
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Action, Actor, Policy
from compiler_rl.policy.portable import Head, PortablePolicy
from compiler_rl.problems.regalloc.problem import RegisterAllocation
from compiler_rl.problems.regalloc.smooth_noise import SmoothNoiseActor
from compiler_rl.problems.rule import Rule

# LLVM casts the reply to 32 unsigned bits, which is undefined for anything that does not fit.
# The top is a little below 2**32, so that an export's rounding cannot take it over.
LOWEST, HIGHEST = 1.0, 4.2e9
_SPLIT_STAGE = 2  # RS_Split.
_WEIGHT_OFFSET = 400  # A range's weight is its uses over this plus its size.


def longest_first(observation: np.void) -> float:
    """As in LLVM's heuristic, a range that waits to be split comes after the others."""
    boost = 1.0 if observation["stage"].item() == _SPLIT_STAGE else 4096.0
    return _clamp(boost * observation["li_size"].item())


def most_used_first(observation: np.void) -> float:
    """The first ranges get the registers with the shortest encodings, such as Thumb's r0 to r7."""
    size = observation["li_size"].item()
    if observation["stage"].item() == _SPLIT_STAGE:
        return _clamp(min(size, 1000))
    uses = min(observation["weight"].item(), 100) * (size + _WEIGHT_OFFSET)
    return _clamp(1e5 * (size + 1) ** 0.1 * (uses + 2) ** 0.5)


def _clamp(priority: float) -> float:
    return min(priority, HIGHEST) if priority >= LOWEST else LOWEST  # NaN fails the comparison.


@dataclasses.dataclass(frozen=True)
class _Guard:
    actor: Actor

    def decide(self, query: fifo.Query) -> tuple[float, float]:
        priority = self.actor.act(query.observation)
        return _clamp(priority), priority


@dataclasses.dataclass(frozen=True)
class RegallocPriority(RegisterAllocation):
    name = "regalloc_priority"
    advisor = fifo.PRIORITY
    action = Action("priority", low=LOWEST, high=HIGHEST, logarithmic=True)
    teacher = Rule(name, longest_first)
    noise_growth = 1.0  # Steps share their noise.

    def rules(self) -> dict[str, Policy]:
        return {"most-used-first": Rule(self.name, most_used_first)}

    def actor(self, policy: Policy, header: Header, seed: int | None) -> Actor:
        if seed is not None and isinstance(policy, PortablePolicy) and policy.head == Head.GAUSSIAN:
            return SmoothNoiseActor(policy, header, seed)
        return policy.actor(header, seed)

    def guard(self, actor: Actor, header: Header) -> _Guard:
        return _Guard(actor)


PROBLEM = RegallocPriority
