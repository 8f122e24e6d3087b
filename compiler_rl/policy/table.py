"""Decisions by the names of caller and callee, and the policy that follows them."""

import dataclasses
import functools
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.tuned import Chain

# Of one module: by (caller, callee), the decisions in the order that the compiler asks for them.
Table = dict[tuple[str, str], list[bool]]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TablePolicy:
    """Good for one compile or link. The plugin's Table.cpp follows the same rules."""

    problem = "inlining"

    network: PortablePolicy  # Decides about callees that the table has never seen.
    table: Table
    declined: Set[str] = frozenset()  # Callees not to inline at sites that the table lacks.
    forced: dict[int, bool] = dataclasses.field(default_factory=dict)  # By key; before all else.

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.network.metadata

    @functools.cached_property
    def by_callee(self) -> dict[str, bool]:
        """For sites that the table lacks: mostly declined calls, met again in an inlined body."""
        answers = dict.fromkeys(self.declined, False)
        for (_, callee), decisions in self.table.items():
            answers[callee] = all(decisions) and answers.get(callee, True)
        # A site without names could not be found again, and the heuristic always inlines it.
        return {**answers, "": True}

    def as_settings(self) -> dict[str, Any]:
        """The plugin's `table` setting."""
        return {
            "decisions": [
                [*pair, "".join("01"[each] for each in decisions)]
                for pair, decisions in self.table.items()
            ],
            "by_callee": self.by_callee,
            "forced": list(self.forced.items()),
        }

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        return _Actor(self, header)


class _Actor:
    def __init__(self, policy: TablePolicy, header: Header) -> None:
        self._policy, self._network = policy, policy.network.actor(header)
        self._chain = Chain(header)
        self._remaining = {pair: iter(decisions) for pair, decisions in policy.table.items()}
        self._site = "", ""

    def visit(self, caller: str, callee: str) -> None:
        self._site = source_name(caller), source_name(callee)

    def act(self, observation: bytes) -> float:
        otherwise = self._policy.by_callee.get(self._site[1])
        inline = next(self._remaining.get(self._site, iter(())), otherwise)
        if inline is None:
            inline = bool(self._network.act(observation))
        # The modules of a ThinLTO link may begin alike, and then they must be answered alike.
        return int(self._policy.forced.setdefault(self._chain.key(observation), inline))

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}
