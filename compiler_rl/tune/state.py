"""The folder that `tune` writes: the tuned policy, and the state from which a search resumes."""

import collections
import contextlib
import dataclasses
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.policy import file, tuned
from compiler_rl.policy.table import Table
from compiler_rl.storage import archive, files
from compiler_rl.tune.beliefs import Beliefs

FILE_NAME = "search.npz"
_KIND = "compiler-rl tuning search"
_VERSION = 2  # Version 1 lacks `options`, `tried_options` and `yields`.
_LOCK = "tune.lock"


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


@dataclasses.dataclass(frozen=True)
class Folder:
    path: Path

    def load_state(self) -> State:
        source = self.path / FILE_NAME
        if not source.exists():
            return State()
        meta, arrays = archive.unpack(source.read_bytes(), source, _KIND, _VERSION)
        try:
            return _from_json(meta, json.loads(zlib.decompress(arrays["search"].tobytes())))
        except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
            raise InputError(
                f"{source} is damaged ({type(error).__name__}: {error}). Remove it to start again."
            ) from None

    def save_state(self, state: State) -> None:
        # Mangled names are long and come up again and again.
        packed = zlib.compress(json.dumps(_as_json(state)).encode(), 1)
        meta = {"iterations": state.iterations, "cpu_seconds": state.cpu_seconds}
        data = archive.pack(_KIND, _VERSION, meta, {"search": np.frombuffer(packed, np.uint8)})
        files.write_bytes(self.path / FILE_NAME, data)

    def load_policy(self) -> tuned.TunedPolicy | None:
        source = self.path / file.FILE_NAME
        return tuned.decode(file.read_bounded(source), source) if source.exists() else None

    def save_policy(self, policy: tuned.TunedPolicy) -> None:
        files.write_bytes(self.path / file.FILE_NAME, tuned.encode(policy))


@contextlib.contextmanager
def claim(path: Path) -> Iterator[Folder]:
    """Opens `path` for one search."""
    files.check_replaceable(path, "the folder of an earlier `tune`", _is_ours)
    busy = f"Another `tune` is using {path}. Wait for it, or choose another --output_path."
    with files.sole_use(path / _LOCK, busy):
        files.remove_partial_files(path)
        yield Folder(path)


def _is_ours(path: Path) -> bool:
    policy = path / file.FILE_NAME
    if policy.exists():
        return tuned.is_tuned(file.read_bounded(policy))
    return (path / _LOCK).exists() or (path / FILE_NAME).exists()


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
    return State(
        tables,
        beliefs,
        int(meta["iterations"]),
        float(meta["cpu_seconds"]),
        options.stored(search),
        set(search.get("tried_options", ())),
        {kind: float(saved) for kind, saved in search.get("yields", {}).items()},
    )
