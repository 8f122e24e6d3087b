"""Eviction: which live ranges give up their register when none is free.

Each column but the last is a physical register, and describes the ranges that are in the way
there. The last column is the range being allocated; choosing it evicts nothing.
"""

import collections
import dataclasses
import re

import numpy as np

from compiler_rl.advisors.channel import fifo
from compiler_rl.errors import InputError
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Action, Actor, Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.regalloc.problem import RegisterAllocation
from compiler_rl.problems.rule import Rule

COLUMNS = 33  # Up to LLVM 23. What counts is the compiler's header.
NO_EVICTION = COLUMNS - 1
MAX_DECISIONS_PER_FUNCTION = 20_000

# No register class of these has more than 32 members. LLVM writes past its tensors if one does.
_FITTING = re.compile(r"x86_64h?|amd64|i[3-6]86|(aarch64|arm|thumb|riscv)[\w.]*")


def least_dense(observation: np.void) -> int:
    """The allowed column whose ranges are used least for their length."""
    allowed = np.flatnonzero(observation["mask"])
    density, reads, size = (
        observation[name].ravel()[allowed]
        for name in ("use_def_density", "weighed_reads_by_max", "liverange_size")
    )
    # LLVM divides densities by the largest. If a range is unspillable, that is infinite: its own
    # becomes NaN, which sorts last, and all others become 0, so reads have to break the tie.
    return int(allowed[np.lexsort((reads / (size + 0.01), density))[0]])


class _Guard:
    def __init__(self, actor: Actor, header: Header) -> None:
        self._actor = actor
        self._record = tensors.record_type(header.features)
        self._decisions = collections.Counter[str]()

    def decide(self, query: fifo.Query) -> tuple[float, float | None]:
        observation = np.frombuffer(query.observation, self._record)[0]
        mask = observation["mask"].ravel()
        self._decisions[query.context] += 1
        if self._decisions[query.context] > MAX_DECISIONS_PER_FUNCTION:
            # Evicting only where it cannot be avoided is sure to empty the queue.
            return len(mask) - 1 if mask[-1] else least_dense(observation), None
        column = self._actor.act(query.observation)
        if not (0 <= column < len(mask) and mask[int(column)]):
            column = least_dense(observation)
        return column, column


@dataclasses.dataclass(frozen=True)
class RegallocEviction(RegisterAllocation):
    name = "regalloc_eviction"
    advisor = fifo.EVICTION
    action = Action("index_to_evict", choices=COLUMNS, mask="mask")
    teacher = Rule(name, least_dense)
    noise_growth = 0.5  # Steps are sampled independently.

    def actor(self, policy: Policy, header: Header, seed: int | None) -> Actor:
        masks = [spec for spec in header.features if spec.name == self.action.mask]
        if isinstance(policy, PortablePolicy) and masks:
            policy = policy.with_columns(masks[0].size)
        return policy.actor(header, seed)

    def guard(self, actor: Actor, header: Header) -> _Guard:
        return _Guard(actor, header)

    def check_target(self, triple: str) -> None:
        if not _FITTING.fullmatch(triple.partition("-")[0]):
            raise InputError(
                f"The registers of {triple} are not known to fit the {NO_EVICTION} columns of "
                "LLVM's eviction advisor. Build for x86, Arm or RISC-V, or use regalloc_priority."
            )


PROBLEM = RegallocEviction
