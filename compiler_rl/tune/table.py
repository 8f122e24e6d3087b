"""Decisions by the names of caller and callee, and the policy that follows them."""

import dataclasses
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.tuned import Chain
from compiler_rl.tune.beliefs import EVERY, Flip
from compiler_rl.tune.program import Outcome

# Of one module: by (caller, callee), the decisions in the order that the compiler asks for them.
Table = dict[tuple[str, str], list[bool]]


def table_of(outcome: Outcome, flips: Iterable[Flip] = ()) -> Table:
    """The table that repeats `outcome`, but for `flips`."""
    table: Table = {}
    for caller, sites in outcome.sites.items():
        for site in sites:
            if not site.fixed:
                table.setdefault((caller, site.callee), []).append(site.inlined)
    for flip in flips:
        decisions = table.get((flip.caller, flip.callee), [])
        for index in range(len(decisions)):
            if flip.occurrence in (index, EVERY):
                decisions[index] = flip.inline
    return table


@dataclasses.dataclass(frozen=True, kw_only=True)
class TablePolicy:
    """Good for one compile. Its policy info has each step's names and its own answer."""

    problem = "inlining"
    needs_names = True

    network: Policy  # Decides about callees that the table has never seen.
    table: Table
    declined: Set[str] = frozenset()  # Callees not to inline at sites that the table lacks.
    forced: dict[int, bool] = dataclasses.field(default_factory=dict)  # By key; before all else.

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.network.metadata

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        return _Actor(self, header)


class _Actor:
    def __init__(self, policy: TablePolicy, header: Header) -> None:
        self._network = policy.network.actor(header)
        self._chain, self._forced = Chain(header), policy.forced
        self._remaining = {pair: iter(decisions) for pair, decisions in policy.table.items()}
        # A new site is mostly a declined call, met again in a body that was just inlined.
        self._by_callee = dict.fromkeys(policy.declined, False)
        for (_, callee), decisions in policy.table.items():
            self._by_callee[callee] = all(decisions) and self._by_callee.get(callee, True)
        # A site without names could not be found again, and the heuristic always inlines it.
        self._by_callee[""] = True
        self._sites: list[tuple[str, str]] = []
        self._answers: list[bool] = []

    def visit(self, caller: str, callee: str) -> None:
        self._sites.append((caller, callee))

    def act(self, observation: bytes) -> float:
        site = self._sites[-1]
        inline = next(self._remaining.get(site, iter(())), self._by_callee.get(site[1]))
        if inline is None:
            inline = bool(self._network.act(observation))
        # The modules of a ThinLTO link may begin alike, and then they must be answered alike.
        self._answers.append(self._forced.setdefault(self._chain.key(observation), inline))
        return int(self._answers[-1])

    def policy_info(self) -> dict[str, np.ndarray]:
        return {"site": np.array(self._sites, object), "answer": np.array(self._answers, bool)}
