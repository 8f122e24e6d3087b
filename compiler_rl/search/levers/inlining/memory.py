"""What the lever keeps from one run to the next, and its form as JSON."""

import collections
import dataclasses
from typing import Any

from compiler_rl.policy.table import Table
from compiler_rl.search.levers.inlining.beliefs import Beliefs
from compiler_rl.search.levers.inlining.guesses import Guesses


@dataclasses.dataclass
class Memory:
    tables: dict[str, Table] = dataclasses.field(default_factory=dict)
    beliefs: Beliefs = dataclasses.field(default_factory=Beliefs)
    # By kind of iteration, the bytes that the last few saved on average.
    yields: dict[str, float] = dataclasses.field(default_factory=dict)


def encode(memory: Memory) -> dict[str, Any]:
    beliefs, numbers = memory.beliefs, dict[str, int]()

    def number(name: str) -> int:
        return numbers.setdefault(name, len(numbers))

    return {
        "tables": {
            module: [[*map(number, pair), *map(int, each)] for pair, each in table.items()]
            for module, table in memory.tables.items()
        },
        "measured": [
            [number(caller), number(callee), occurrence, *value]
            for (caller, callee, occurrence), value in beliefs.measured.items()
        ],
        "guesses": [
            [number(caller), number(callee), answer, *value]
            for (caller, callee, answer), value in beliefs.guesses.promises.items()
        ],
        "names": list(numbers),
        "shared": beliefs.shared,
        "edits": beliefs.edits,
        "sizes": beliefs.sizes,
        "stuck": sorted(beliefs.stuck),
        "tried": list(beliefs.tried.items()),
        "yields": memory.yields,
    }


def decode(state: dict[str, Any]) -> Memory:
    names = state["names"]
    tables = {
        module: {(names[a], names[b]): list(map(bool, each)) for a, b, *each in rows}
        for module, rows in state["tables"].items()
    }
    beliefs = Beliefs(
        shared={callee: tuple(value) for callee, value in state["shared"].items()},
        measured={(names[a], names[b], k): tuple(value) for a, b, k, *value in state["measured"]},
        edits=collections.Counter(state["edits"]),
        sizes=dict(state["sizes"]),
        stuck=set(state["stuck"]),
        tried={identity: tuple(value) for identity, value in state["tried"]},
        guesses=Guesses(
            {(names[a], names[b], k): tuple(value) for a, b, k, *value in state.get("guesses", ())}
        ),
    )
    return Memory(tables, beliefs, dict(state["yields"]))
