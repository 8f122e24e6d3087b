"""The features that each call site had when it was decided."""

import functools
import zlib

import numpy as np

from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header


class Features:
    """Of all decisions of one module. Few are ever read, and most are zeros, so they are packed."""

    def __init__(self, header: Header, observations: bytes) -> None:
        self.specs, self._packed = header.features, zlib.compress(observations, 1)

    def of(self, decision: int) -> np.void:
        """A record with a field for each feature."""
        return self._records[decision]

    @functools.cached_property
    def _records(self) -> np.ndarray:
        return tensors.to_records(self.specs, [zlib.decompress(self._packed)])
