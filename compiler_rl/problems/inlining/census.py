"""What a module's copy of a mergeable function costs the linked program.

The linker keeps one copy of an inline function or template. So a copy is free while other modules
keep theirs for their own reasons, and the modules that keep one can only be rid of it together.
The census remembers who emitted what when each module was last compiled. A module that has not
been compiled yet is taken to do as the others do, with the functions that it has by default.
"""

import collections
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_rl.storage.archive import Arrays

MAX_MODULES = 4096  # The least recently compiled are forgotten, which bounds memory.


class Census:
    def __init__(self, defaults: Mapping[str, np.ndarray] | None = None) -> None:
        """`defaults` has the keys that each module emits in the default build."""
        self._defaults = defaults or {}
        self._unseen = collections.Counter[int]()
        for keys in self._defaults.values():
            self._unseen.update(keys.tolist())
        # By module: the functions that it has been seen to emit, and whether it usually does.
        self._modules: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._emitters = collections.Counter[int]()
        self._holders = collections.Counter[int]()

    def weigh(self, module: str, keys: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Records the latest compile of `module`, and returns the share it pays of each key."""
        self._record(module, keys, held)
        holders = np.array([self._holders[key] for key in keys.tolist()])
        emitters = np.array([self._emitters[key] for key in keys.tolist()])
        unseen = np.array([self._unseen[key] for key in keys.tolist()])
        among_seen = np.where(held, 1 / np.maximum(holders, 1), (holders == 0) / emitters)
        return among_seen * emitters / (emitters + unseen)

    def state(self) -> Arrays:
        entries = list(self._modules.values())
        return {
            "modules": np.array(list(self._modules), str),
            "lengths": np.array([len(keys) for keys, _ in entries], np.int64),
            "keys": np.concatenate([np.zeros(0, np.int64), *(keys for keys, _ in entries)]),
            "held": np.concatenate([np.zeros(0, bool), *(held for _, held in entries)]),
        }

    def restore(self, state: Arrays) -> None:
        for module in list(self._modules):
            self._forget(module)
        ends = np.cumsum(state["lengths"])
        for module, end, length in zip(state["modules"], ends, state["lengths"], strict=True):
            part = slice(end - length, end)
            self._record(str(module), state["keys"][part], state["held"][part])

    def _record(self, module: str, keys: np.ndarray, held: np.ndarray) -> None:
        if module in self._modules:
            # A function that is now always inlined could still come back.
            gone = np.setdiff1d(self._forget(module), keys)
            keys, held = np.append(keys, gone), np.append(held, np.zeros(len(gone), bool))
        elif len(self._modules) >= MAX_MODULES:
            self._forget(next(iter(self._modules)))
        self._modules[module] = (keys, held)
        self._emitters.update(keys.tolist())
        self._holders.update(keys[held].tolist())
        self._unseen.subtract(self._default_keys(module))

    def _forget(self, module: str) -> np.ndarray:
        keys, held = self._modules.pop(module)
        for counter, counted in ((self._emitters, keys), (self._holders, keys[held])):
            for key in counted.tolist():
                counter[key] -= 1
                if not counter[key]:
                    del counter[key]
        self._unseen.update(self._default_keys(module))
        return keys

    def _default_keys(self, module: str) -> list[int]:
        return self._defaults[module].tolist() if module in self._defaults else []


def keys(program: str, functions: Sequence[str]) -> np.ndarray:
    return np.array([_key(program, name) for name in functions], np.int64)


def _key(program: str, function: str) -> int:
    digest = hashlib.blake2b(f"{program}/{function}".encode(errors="replace"), digest_size=8)
    return int.from_bytes(digest.digest(), "little", signed=True)
