"""The byte stream that LLVM's advisors write, to the channel and to training logs alike.

    {"features": [SPEC, ...], "advice": SPEC, "score": SPEC}    a header; may come again later
    {"context": "name"}                                         a function, or "" for a module
    {"observation": n}
    <the raw tensors, in header order>
    {"outcome": n}                                              training logs only
    <the raw score>

Each item ends with a newline. A SPEC is `{"name", "type", "shape", "port"}`. In a training log the
advice is one of the features. This file imports no NumPy, so a launcher can start clang first.
"""

import dataclasses
import functools
import json
import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_HEADER_BYTES = 1 << 20
MAX_TENSOR_BYTES = 16 << 20
MAX_OBSERVATION_BYTES = 64 << 20
_MAX_DIMENSIONS = 16  # NumPy has a limit, and batches add to them.

# LLVM's name of each element type, and the code that `struct` and NumPy share for it.
TYPE_CODES = {
    "float": "f", "double": "d",
    "int8_t": "b", "int16_t": "h", "int32_t": "i", "int64_t": "q",
    "uint8_t": "B", "uint16_t": "H", "uint32_t": "I", "uint64_t": "Q",
}  # fmt: skip


class WireError(ValueError):
    """The stream is not what an advisor writes."""


@dataclasses.dataclass(frozen=True)
class TensorSpec:
    name: str
    type: str
    shape: tuple[int, ...] = (1,)

    @property
    def code(self) -> str:
        return TYPE_CODES[self.type]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * struct.calcsize(self.code)

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "type": self.type, "shape": list(self.shape)}

    @classmethod
    def from_json(cls, value: Any) -> "TensorSpec":
        try:
            spec = cls(value["name"], value["type"], tuple(value["shape"]))
            valid = isinstance(spec.name, str) and spec.name and spec.type in TYPE_CODES
        except (KeyError, TypeError):
            valid = False
        if not valid or not all(type(extent) is int and extent > 0 for extent in spec.shape):
            raise WireError(f"not a tensor spec: {str(value)[:200]}")
        if len(spec.shape) > _MAX_DIMENSIONS:
            raise WireError(f"tensor {spec.name} has more than {_MAX_DIMENSIONS} dimensions")
        if spec.nbytes > MAX_TENSOR_BYTES:
            raise WireError(f"tensor {spec.name} is over the limit of {MAX_TENSOR_BYTES} bytes")
        return spec


@dataclasses.dataclass(frozen=True)
class Header:
    features: tuple[TensorSpec, ...]
    advice: TensorSpec | None = None
    score: TensorSpec | None = None

    @functools.cached_property
    def observation_bytes(self) -> int:
        return sum(spec.nbytes for spec in self.features)

    @functools.cached_property
    def offsets(self) -> dict[str, int]:
        """Where each feature starts in an observation."""
        offsets, position = {}, 0
        for spec in self.features:
            offsets[spec.name] = position
            position += spec.nbytes
        return offsets

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Header":
        if not isinstance(value["features"], list):
            raise WireError("the header's features are not a list")
        advice, score = (
            TensorSpec.from_json(value[key]) if key in value else None
            for key in ("advice", "score")
        )
        header = cls(tuple(map(TensorSpec.from_json, value["features"])), advice, score)
        if len(header.offsets) != len(header.features):
            raise WireError("the header names a feature twice")
        if header.observation_bytes > MAX_OBSERVATION_BYTES:
            raise WireError(f"an observation is over the limit of {MAX_OBSERVATION_BYTES} bytes")
        return header


class Record(NamedTuple):
    header: Header
    stream: int  # Counts headers from 0: each source or ThinLTO module starts a new stream.
    context: str
    is_outcome: bool
    data: bytes


class Decoder:
    """Cuts a stream that arrives in pieces into records."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self.streams = 0
        self._context = ""
        self._buffer = b""
        self._position = 0

    def feed(self, data: bytes) -> Iterator[Record]:
        """Yields the records that `data` completes."""
        buffer = self._buffer = self._buffer[self._position :] + data
        position = self._position = 0
        while (newline := buffer.find(b"\n", position, position + MAX_HEADER_BYTES)) >= 0:
            is_outcome = buffer.startswith(b'{"outcome"', position)
            if not is_outcome and not buffer.startswith(b'{"observation"', position):
                self._read_line(buffer[position:newline])
                position = self._position = newline + 1
                continue
            header = self.header
            if header is None:
                raise WireError("a record comes before any header")
            if not is_outcome:
                end = newline + 1 + header.observation_bytes
            elif header.score:
                end = newline + 1 + header.score.nbytes
            else:
                raise WireError("an outcome comes without a score in the header")
            if end >= len(buffer):
                return
            if buffer[end] != ord("\n"):
                raise WireError("a record is not as long as the header says")
            position = self._position = end + 1
            yield Record(
                header, self.streams - 1, self._context, is_outcome, buffer[newline + 1 : end]
            )
        if len(buffer) - position >= MAX_HEADER_BYTES:
            raise WireError(f"a header line is over the limit of {MAX_HEADER_BYTES} bytes")

    def finish(self) -> None:
        if self._position < len(self._buffer):
            raise WireError("it ends in the middle of a record")

    def _read_line(self, line: bytes) -> None:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, dict) and "features" in value:
            self.header = Header.from_json(value)
            self.streams += 1
            self._context = ""
        elif isinstance(value, dict) and isinstance(value.get("context"), str):
            self._context = value["context"]
        else:
            raise WireError(f"unexpected line {line[:80]!r}")
