"""The training logs of a development-mode clang, as arrays. `wire` describes the format."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from compiler_rl.errors import InputError
from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Decoder, Header, Record, WireError

_CHUNK_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """What was logged for one function, or for a module. It has at least one observation."""

    name: str
    header: Header
    observations: np.ndarray  # One record of `header.features` per decision, the advice included.
    outcomes: np.ndarray  # [outcomes, *score shape]; empty if the log has no score.


def read(path: Path) -> Iterator[Context]:
    """Holds one context in memory at a time. An empty file has none."""
    try:
        for _, records in itertools.groupby(_records(path), lambda r: (r.stream, r.context)):
            observations, outcomes = list[bytes](), list[bytes]()
            for record in records:
                (outcomes if record.is_outcome else observations).append(record.data)
            if observations:
                yield _context(record.context, record.header, observations, outcomes)
    except OSError as error:
        raise InputError(f"Cannot read the log {path}: {error.strerror}. Check the path.") from None
    except WireError as error:
        raise InputError(
            f"{path} is damaged or is not a training log: {error}. Give the file that "
            "-training-log or its like named, from a compile that finished."
        ) from None


def _records(path: Path) -> Iterator[Record]:
    decoder = Decoder()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield from decoder.feed(chunk)
    decoder.finish()


def _context(
    name: str, header: Header, observations: list[bytes], outcomes: list[bytes]
) -> Context:
    if not header.features:
        raise WireError("its header names no features")
    score = header.score
    scores = tensors.to_records((score,), outcomes)[score.name] if score else np.empty(0)
    return Context(name, header, tensors.to_records(header.features, observations), scores)
