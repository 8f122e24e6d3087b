"""Answering an allocator's queries in one run, and turning them into an episode per function."""

import collections
from collections.abc import Callable
from typing import Protocol

import numpy as np

from compiler_rl.advisors.channel.fifo import Query
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor
from compiler_rl.problems.episode import Episode


class Guard(Protocol):
    """Stands between an actor and the allocator, which checks no reply."""

    def decide(self, query: Query) -> tuple[float, float | None]:
        """The reply to send, and the actor's action, which is None if it was not asked."""


class Recording:
    """An `Allocator` of a session. One actor serves all the modules of a ThinLTO link."""

    def __init__(self, start: Callable[[Header], tuple[Actor, Guard]]) -> None:
        self._start = start
        self._started: tuple[Header, Actor, Guard] | None = None
        self._observations, self._actions = list[bytes](), list[float]()
        self._steps = collections.defaultdict[str, list[int]](list)

    def __call__(self, header: Header) -> Callable[[Query], float]:
        self._started = self._started or (header, *self._start(header))
        guard = self._started[2]

        def answer(query: Query) -> float:
            reply, action = guard.decide(query)
            if action is not None:
                self._steps[query.context].append(len(self._actions))
                self._observations.append(query.observation)
                self._actions.append(action)
            return reply

        return answer

    def episodes(self, dtype: np.dtype) -> tuple[Episode, ...]:
        if not (self._started and self._actions):
            return ()
        header, actor, _ = self._started
        records = tensors.to_records(header.features, self._observations)
        taken, info = np.array(self._actions, dtype), actor.policy_info()
        return tuple(
            Episode(
                specs=header.features,
                observations=records[rows],
                actions=taken[rows],
                policy_info={name: values[rows] for name, values in info.items()},
                rewards=np.zeros(len(rows), np.float32),
                context=function.removeprefix("\x01"),  # As remarks name it.
            )
            for function, rows in self._steps.items()
        )
