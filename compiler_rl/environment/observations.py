"""The compiler's raw observation as a dict of named features."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from compiler_rl.llvm.wire import Header
from compiler_rl.policy.normaliser import FINITE_LIMIT

Observation = dict[str, np.ndarray]


class Observations:
    """Each feature is a float32 vector, as a portable policy reads it. A mask is int8."""

    def __init__(self, header: Header, mask: str | None) -> None:
        specs = header.features
        self._mask = mask
        self._names = [spec.name for spec in specs]
        ends = itertools.accumulate(spec.size for spec in specs)
        self._slices = [slice(end - spec.size, end) for spec, end in zip(specs, ends, strict=True)]
        self._all_scalars = all(spec.size == 1 for spec in specs)
        self._has_floats = any(np.dtype(spec.code).kind == "f" for spec in specs)
        # Neighbours of one type are read together. For inlining, that is all of them.
        runs = [list(run) for _, run in itertools.groupby(specs, lambda spec: spec.code)]
        self._runs = [
            (np.dtype(run[0].code), sum(spec.size for spec in run), header.offsets[run[0].name])
            for run in runs
        ]
        self.space: spaces.Space[Any] = spaces.Dict(
            {
                spec.name: spaces.MultiBinary(spec.size)
                if spec.name == mask
                else spaces.Box(-FINITE_LIMIT, FINITE_LIMIT, (spec.size,), np.float32)
                for spec in specs
            }
        )

    def read(self, data: bytes) -> Observation:
        values = np.concatenate([np.frombuffer(data, *run) for run in self._runs], dtype=np.float32)
        if self._has_floats:  # An unspillable live range has an infinite weight.
            values = np.maximum(np.minimum(values, FINITE_LIMIT), -FINITE_LIMIT)
            values[values != values] = 0
        parts = values[:, None] if self._all_scalars else map(values.__getitem__, self._slices)
        observation = dict(zip(self._names, parts, strict=False))
        if self._mask:
            observation[self._mask] = observation[self._mask].astype(np.int8)
        return observation
