"""Version 1 of the result of `tune`: decisions by key, and a network for changed source.

A decision is stored under its *key*, a hash of every observation of its module up to its own. Keys
depend on no path and no name. From a module's first unknown key on, the network decides.
"""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm.wire import Header
from compiler_rl.policy import file, peek
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.storage import archive

KIND = peek.TUNED
_VERSION = peek.VERSIONS[KIND]
_NOT_HASHED = ("inlining_default", "ir_")  # They come last, and only to those who ask for them.


class Chain:
    """Turns one module's observations, in order, into keys."""

    def __init__(self, header: Header) -> None:
        others = (at for name, at in header.offsets.items() if name.startswith(_NOT_HASHED))
        self._length = min(others, default=header.observation_bytes)
        self._hash = hashlib.blake2b(digest_size=8)

    def key(self, observation: bytes) -> int:
        self._hash.update(observation[: self._length])
        return int.from_bytes(self._hash.digest(), "little", signed=True)


@dataclasses.dataclass(frozen=True, eq=False)
class TunedPolicy:
    keys: np.ndarray  # int64, ascending.
    decisions: np.ndarray  # bool, one per key.
    network: PortablePolicy
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def problem(self) -> str:
        return self.network.problem

    def find(self, key: int) -> bool | None:
        index = self.keys.searchsorted(key)
        found = index < len(self.keys) and self.keys[index] == key
        return bool(self.decisions[index]) if found else None

    def actor(self, header: Header, seed: int | None = None) -> "_Actor":
        """An actor that is greedy whatever the `seed`."""
        return _Actor(self, header)


class _Actor:
    def __init__(self, policy: TunedPolicy, header: Header) -> None:
        self._policy = policy
        self._chain = Chain(header)
        self._network = policy.network.actor(header)
        self.fallbacks = 0  # The decisions so far that the network made.

    def act(self, observation: bytes) -> float:
        decision = None if self.fallbacks else self._policy.find(self._chain.key(observation))
        if decision is None:
            self.fallbacks += 1
            return self._network.act(observation)
        return int(decision)

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}


def encode(policy: TunedPolicy) -> bytes:
    arrays = {
        "keys": policy.keys,
        "decisions": np.packbits(policy.decisions),
        "network": np.frombuffer(file.encode(policy.network), np.uint8),
    }
    meta = {"problem": policy.problem, "metadata": dict(policy.metadata)}
    return archive.pack(KIND, _VERSION, meta, arrays)


def is_tuned(data: bytes) -> bool:
    """Whether the bytes of a policy file are of this kind. `meta` comes first, uncompressed."""
    return f'{{"format": "{KIND}"'.encode() in data[:1024]


def decode(data: bytes, source: object) -> TunedPolicy:
    meta, arrays = archive.unpack(data, source, KIND, _VERSION, file.MAX_BYTES)
    try:
        keys, bits = arrays["keys"], np.unpackbits(arrays["decisions"])
        if keys.dtype != np.int64 or keys.ndim != 1 or (keys[1:] <= keys[:-1]).any():
            raise ValueError("its keys are not ascending integers")
        if not 0 <= len(bits) - len(keys) < 8:
            raise ValueError("it does not have one decision per key")
        network = file.decode(arrays["network"].tobytes(), source)
        return TunedPolicy(keys, bits[: len(keys)].astype(bool), network, dict(meta["metadata"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is a damaged tuned policy ({type(error).__name__}: {error}). "
            "Restore it or run `compiler-rl tune` again."
        ) from None
