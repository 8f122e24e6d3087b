"""The state from which a search resumes, and its file."""

import dataclasses
import json
import zlib
from typing import Any, NamedTuple

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.policy.earlier import search as earlier
from compiler_rl.storage import archive

FILE_NAME = "search.npz"
_KIND = "compiler-rl tuning search"
_VERSION = 4


class Point(NamedTuple):
    cpu_seconds: float
    lever: str  # What was being searched.
    saved: float  # A share of the plain build. Between two checks, it is the levers' estimate.


@dataclasses.dataclass
class State:
    levers: dict[str, Any] = dataclasses.field(default_factory=dict)  # By name, each one's own.
    modules: list[str] = dataclasses.field(default_factory=list)
    iterations: int = 0
    cpu_seconds: float = 0.0
    curve: list[Point] = dataclasses.field(default_factory=list)


def decode(data: bytes, source: object) -> State:
    meta, arrays = archive.unpack(data, source, _KIND, _VERSION)
    try:
        search = json.loads(zlib.decompress(arrays["search"].tobytes()))
        if meta["version"] < _VERSION:
            search = earlier.upgraded(search)
        curve = [Point(*each) for each in search["curve"]]
        counts = int(meta["iterations"]), float(meta["cpu_seconds"])
        return State(dict(search["levers"]), list(search["modules"]), *counts, curve)
    except (AttributeError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(
            f"{source} is damaged ({type(error).__name__}: {error}). Remove it to start again."
        ) from None


def encode(state: State) -> bytes:
    search = {"levers": state.levers, "modules": state.modules, "curve": state.curve}
    # Mangled names are long and come up again and again.
    packed = zlib.compress(json.dumps(search).encode(), 1)
    meta = {"iterations": state.iterations, "cpu_seconds": state.cpu_seconds}
    return archive.pack(_KIND, _VERSION, meta, {"search": np.frombuffer(packed, np.uint8)})
