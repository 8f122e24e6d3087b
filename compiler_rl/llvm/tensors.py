"""Raw observations as NumPy arrays."""

import functools
from collections.abc import Iterable

import numpy as np

from compiler_rl.llvm.wire import TensorSpec


@functools.lru_cache(maxsize=64)
def record_type(specs: tuple[TensorSpec, ...]) -> np.dtype:
    """The structured type whose memory layout is that of one observation."""
    return np.dtype([(spec.name, spec.code, spec.shape) for spec in specs])


def to_records(specs: tuple[TensorSpec, ...], observations: Iterable[bytes]) -> np.ndarray:
    """One row per observation; `rows[name]` has the shape `(len(rows), *spec.shape)`."""
    return np.frombuffer(b"".join(observations), record_type(specs))
