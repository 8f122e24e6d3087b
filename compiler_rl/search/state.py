"""The state from which a search resumes, and its file."""

import collections
import dataclasses
import json
import zlib
from typing import Any, NamedTuple

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.policy import withdrawn
from compiler_rl.policy.table import Table
from compiler_rl.search.beliefs import Beliefs
from compiler_rl.storage import archive

FILE_NAME = "search.npz"
_KIND = "compiler-rl tuning search"
# Version 2 lacks `recipes`, `recipe_tries` and `curve`, and version 1 also options and `yields`.
_VERSION = 3

OPTIONS, DECISIONS, RECIPES = "options", "inlining", "allocation"


class Point(NamedTuple):
    cpu_seconds: float
    lever: str  # What was being searched.
    saved: float  # A share of the plain build. Between two checks, it is the size model's estimate.


@dataclasses.dataclass
class State:
    tables: dict[str, Table] = dataclasses.field(default_factory=dict)
    beliefs: Beliefs = dataclasses.field(default_factory=Beliefs)
    iterations: int = 0
    cpu_seconds: float = 0.0
    options: tuple[Option, ...] = ()  # The best whole-build options so far.
    tried_options: set[str] = dataclasses.field(default_factory=set)  # By name.
    # By kind of iteration, the bytes that the last few saved on average.
    yields: dict[str, float] = dataclasses.field(default_factory=dict)
    recipes: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    recipe_tries: int = 0
    curve: list[Point] = dataclasses.field(default_factory=list)


def decode(data: bytes, source: object) -> State:
    meta, arrays = archive.unpack(data, source, _KIND, _VERSION)
    try:
        return _from_json(meta, json.loads(zlib.decompress(arrays["search"].tobytes())))
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(
            f"{source} is damaged ({type(error).__name__}: {error}). Remove it to start again."
        ) from None


def encode(state: State) -> bytes:
    # Mangled names are long and come up again and again.
    packed = zlib.compress(json.dumps(_as_json(state)).encode(), 1)
    meta = {"iterations": state.iterations, "cpu_seconds": state.cpu_seconds}
    return archive.pack(_KIND, _VERSION, meta, {"search": np.frombuffer(packed, np.uint8)})


def _as_json(state: State) -> dict[str, Any]:
    beliefs, numbers = state.beliefs, dict[str, int]()

    def number(name: str) -> int:
        return numbers.setdefault(name, len(numbers))

    return {
        "tables": {
            module: [[*map(number, pair), *map(int, each)] for pair, each in table.items()]
            for module, table in state.tables.items()
        },
        "measured": [
            [number(caller), number(callee), occurrence, *value]
            for (caller, callee, occurrence), value in beliefs.measured.items()
        ],
        "names": list(numbers),
        "shared": beliefs.shared,
        "edits": beliefs.edits,
        "sizes": beliefs.sizes,
        "stuck": sorted(beliefs.stuck),
        "tried": list(beliefs.tried.items()),
        **options.as_metadata(state.options),
        "tried_options": sorted(state.tried_options),
        "yields": state.yields,
        "recipes": state.recipes,
        "recipe_tries": state.recipe_tries,
        "curve": state.curve,
    }


def _from_json(meta: dict[str, Any], search: dict[str, Any]) -> State:
    names = dict(enumerate(search["names"]))
    tables = {
        module: {(names[a], names[b]): list(map(bool, each)) for a, b, *each in rows}
        for module, rows in search["tables"].items()
    }
    beliefs = Beliefs(
        shared={callee: tuple(value) for callee, value in search["shared"].items()},
        measured={(names[a], names[b], k): tuple(value) for a, b, k, *value in search["measured"]},
        edits=collections.Counter(search["edits"]),
        sizes=dict(search["sizes"]),
        stuck=set(search["stuck"]),
        tried={identity: tuple(value) for identity, value in search["tried"]},
    )
    chosen, dropped = withdrawn.options(options.stored(search))
    recipes = {name: tuple(steps) for name, steps in search.get("recipes", {}).items()}
    return State(
        tables,
        beliefs,
        int(meta["iterations"]),
        float(meta["cpu_seconds"]),
        chosen,
        # What was tried was judged beside the options that are gone.
        set() if dropped else set(search.get("tried_options", ())),
        {kind: float(saved) for kind, saved in search.get("yields", {}).items()},
        withdrawn.recipes(recipes)[0],
        int(search.get("recipe_tries", 0)),
        [Point(*each) for each in search.get("curve", ())],
    )
