"""A call in the form in which it travels: its policy and problem are named by digest.

Those are the same for many tasks, so each is pickled once and goes to each worker once.
"""

import collections
import dataclasses
import hashlib
import io
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from compiler_rl.problems.episode import Play, Workspace
from compiler_rl.problems.problem import Problem

_INLINE_BYTES = 4096  # Anything smaller costs less to repeat than to ask for.
_REMEMBERED = 64


@dataclasses.dataclass(frozen=True)
class Parcel:
    call: bytes
    contents: Mapping[str, Path | bytes]  # All that the call refers to, by digest.

    def read(self, digest: str) -> bytes:
        source = self.contents[digest]
        return source if isinstance(source, bytes) else source.read_bytes()


class Packer:
    """For one thread. It knows policies and problems by identity, as they never change."""

    def __init__(self) -> None:
        self._recent = collections.OrderedDict[int, tuple[object, str, bytes]]()

    def pack(self, function: Callable[..., Any], task: object, paths: Mapping[str, Path]) -> Parcel:
        stream = io.BytesIO()
        pickler = _Pickler(stream, self._pickled)
        pickler.dump((function, task))
        return Parcel(stream.getvalue(), {**paths, **pickler.shared})

    def _pickled(self, value: object) -> tuple[str, bytes]:
        if id(value) not in self._recent:
            data = pickle.dumps(value)
            # Holding `value` keeps its id from going to another object.
            self._recent[id(value)] = (value, hashlib.sha256(data).hexdigest(), data)
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
        self._recent.move_to_end(id(value))
        return self._recent[id(value)][1:]


def run(call: bytes, workspace: Workspace) -> bytes:
    """Makes the call. The result stays pickled, so that Dask has only bytes to move."""
    function, task = _Unpickler(call, workspace.paths).load()
    return pickle.dumps(function(task, workspace))


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, pickled: Callable[[object], tuple[str, bytes]]) -> None:
        super().__init__(stream)
        self.shared: dict[str, bytes] = {}
        self._pickled = pickled
        self._policies: set[int] = set()

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, Play) and value.policy is not None:
            self._policies.add(id(value.policy))  # The pickler comes to it next.
        elif id(value) in self._policies or isinstance(value, Problem):
            digest, data = self._pickled(value)
            if len(data) > _INLINE_BYTES:
                self.shared[digest] = data
                return digest
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, call: bytes, paths: Mapping[str, Path]) -> None:
        super().__init__(io.BytesIO(call))
        self._paths = paths
        self._loaded: dict[str, object] = {}

    def persistent_load(self, digest: str) -> object:
        if digest not in self._loaded:
            self._loaded[digest] = pickle.loads(self._paths[digest].read_bytes())
        return self._loaded[digest]
