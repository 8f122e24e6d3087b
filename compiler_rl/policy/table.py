"""The policies that decide by the names of caller and callee. Table.cpp follows the same rules."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.decisions import Decisions, Exemption, Merges, Recipes
from compiler_rl.policy.portable import PortablePolicy

# Of one module: by (caller, callee), the decisions in the order that the compiler asks for them.
Table = dict[tuple[str, str], list[bool]]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TablePolicy:
    """An experiment of the search, good for one compile or link."""

    problem = "inlining"

    network: PortablePolicy | None  # Decides about unknown callees. Without one, the heuristic.
    table: Table
    declined: Set[str] = frozenset()  # Callees not to inline at sites that the table lacks.
    reopened: Set[str] = frozenset()  # Callees that the network decides about at such sites.
    merges: Merges = dataclasses.field(default_factory=dict)
    recipes: Recipes = dataclasses.field(default_factory=dict)
    exemption: Exemption = Exemption()  # noqa: RUF009

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.network.metadata if self.network else {}

    @functools.cached_property
    def by_callee(self) -> dict[str, bool]:
        """For sites that the table lacks: mostly declined calls, met again in an inlined body."""
        answers = dict.fromkeys(self.declined, False)
        for (_, callee), decisions in self.table.items():
            answers[callee] = all(decisions) and answers.get(callee, True)
        return {name: each for name, each in answers.items() if name not in self.reopened}

    def as_settings(self) -> dict[str, Any]:
        """For the plugin."""
        rows = [
            (*pair, "".join("01"[each] for each in decisions), "")
            for pair, decisions in self.table.items()
        ]
        table = {"decisions": rows, "by_callee": self.by_callee}
        per_function = {"merges": self.merges, "recipes": self.recipes}
        return {"table": table, **per_function, **self.exemption.as_settings()}

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        return _Actor(self.as_settings()["table"], self.network, header)


@dataclasses.dataclass(frozen=True, eq=False)
class NamedPolicy:
    """What `tune` stores: the decisions that differ from those of the policy it started from."""

    problem = "inlining"

    decisions: Decisions
    network: PortablePolicy | None  # Without one, the heuristic.
    output: str | None = None  # The name of the file that is being linked, if known.

    @property
    def metadata(self) -> Mapping[str, Any]:
        return {**(self.network.metadata if self.network else {}), **self.decisions.settings}

    @property
    def recipes(self) -> Recipes:
        return self.decisions.recipes

    def as_settings(self) -> dict[str, Any]:
        """For the plugin."""
        return self.decisions.as_settings(self.output)

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        """An actor that is greedy whatever the `seed`."""
        return _Actor(self.as_settings()["table"], self.network, header)


class _Actor:
    def __init__(self, table: Mapping[str, Any], network: PortablePolicy | None, header: Header):
        if network is None:
            raise InputError(
                "These decisions fall back on LLVM's heuristic, which only the plugin can ask. "
                "Run `compiler-rl setup`, or tune with --policy_path pretrained."
            )
        self._network = network.actor(header)
        self._rows = {(caller, callee, at): each for caller, callee, each, at in table["decisions"]}
        # A site without names could not be found again, and the heuristic always inlines it.
        self._by_callee = {**table.get("by_callee", {}), "": True}
        self._counts: Mapping[str, int] | None = table.get("counts")
        self._met = collections.Counter[tuple[str, str]]()
        self._site, self._scope, self._applied = ("", ""), "", 0

    def enter(self, scope: str) -> None:
        """`scope` is the module's stage and source, with a space between them."""
        self._scope = scope

    def visit(self, caller: str, callee: str) -> None:
        self._site = source_name(caller), source_name(callee)

    def act(self, observation: bytes) -> float:
        scopes = ("", self._scope, self._scope.partition(" ")[0])
        answers = next(filter(None, (self._rows.get((*self._site, at)) for at in scopes)), "")
        listed = answers[self._met[self._site] :][:1]
        self._met[self._site] += 1
        if listed in ("0", "1"):
            self._applied += 1
            return int(listed)
        inline = self._by_callee.get(self._site[1])
        return self.unlisted(observation) if inline is None else int(inline)

    def unlisted(self, observation: bytes) -> float:
        """The answer that there would be without the table."""
        return self._network.act(observation)

    def shortfall(self) -> str | None:
        """Once the module is done: why stored decisions did not fit it, if they did not."""
        if self._counts is None:
            return None
        if (tuned := self._counts.get(self._scope)) is None:
            return "was not part of what was tuned"
        if self._applied >= tuned:
            return None
        return (
            f"has changed since it was tuned: {self._applied} of its {tuned} tuned decisions "
            f"({100 * self._applied // tuned}%) still apply"
        )

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}
