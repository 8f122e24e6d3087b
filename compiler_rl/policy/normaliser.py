"""From raw features to a network's input.

Every element of every feature is a *channel*, and gives two inputs: its quantile in the data that
the normaliser was fitted on, from -1 to 1, and its standardised signed logarithm, which still
tells apart the values that are too rare or too large to have a quantile of their own.

With a mask, a feature as long as the mask is a single channel with a value per column, any other
is repeated in every column, and the mask itself follows as the last input.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from compiler_rl.llvm import tensors
from compiler_rl.llvm.wire import Header, TensorSpec

Features = Mapping[str, np.ndarray] | np.ndarray  # By name, each with a leading batch axis.

FINITE_LIMIT = np.float32(1e30)  # Stands in for infinity; NaN becomes 0.
LOG_LIMIT = np.float32(6)  # In standard deviations.
_QUANTILES = 127
_MIN_DEVIATION = 0.25


@dataclasses.dataclass(frozen=True)
class Layout:
    """Which features are read, and how they are arranged into channels."""

    features: tuple[TensorSpec, ...]
    mask: TensorSpec | None = None

    def is_per_column(self, spec: TensorSpec) -> bool:
        return self.mask is not None and spec.size == self.mask.size

    def width(self, spec: TensorSpec) -> int:
        """How many channels `spec` gives."""
        return 1 if self.is_per_column(spec) else spec.size

    @property
    def specs(self) -> tuple[TensorSpec, ...]:
        return (*self.features, self.mask) if self.mask else self.features

    def arrange(self, features: Features) -> np.ndarray:
        """Shape [batch, channels], or [batch, columns, channels + 1] with a mask."""
        parts = [features[spec.name].reshape(-1, spec.size) for spec in self.specs]
        if self.mask:
            columns = self.mask.size
            parts = [
                part[:, :, None] if self.is_per_column(spec) else part[:, None].repeat(columns, 1)
                for spec, part in zip(self.specs, parts, strict=True)
            ]
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def reader(self, header: Header) -> Callable[[bytes], np.ndarray]:
        """`arrange` for one raw observation, as a few gathers instead of a loop over features."""
        record = tensors.record_type(header.features)
        starts = {spec.name: header.offsets[spec.name] for spec in self.specs}
        types = {spec.name: record[spec.name].base for spec in self.specs}
        if len({each.itemsize for each in types.values()} | {8}) == 1 == len(set(types.values())):
            (element,) = set(types.values())
            if all(start % 8 == 0 for start in starts.values()):
                places = {s.name: starts[s.name] // 8 + np.arange(s.size) for s in self.specs}
                index, count = self.arrange(places).astype(np.intp), record.itemsize // 8
                return lambda data: np.frombuffer(data, element, count)[index].astype(np.float32)
        ends = np.cumsum([spec.size for spec in self.specs])
        places = {s.name: np.arange(e - s.size, e) for s, e in zip(self.specs, ends, strict=True)}
        index = self.arrange(places).astype(np.intp)
        parts = [(types[spec.name], spec.size, starts[spec.name]) for spec in self.specs]
        return lambda data: np.concatenate(
            [np.frombuffer(data, *part) for part in parts], dtype=np.float32
        )[index]


@dataclasses.dataclass(frozen=True, eq=False)
class Normaliser:
    layout: Layout
    knots: np.ndarray  # [channels, quantiles], ascending. The rank counts knots below the value.
    mean: np.ndarray  # [channels], of the signed logarithm.
    gain: np.ndarray  # [channels]; 0 silences a channel that never varied.

    @classmethod
    def fit(
        cls,
        layout: Layout,
        features: Features,
        buckets: Mapping[str, Sequence[float]] | None = None,
    ) -> "Normaliser":
        """Fits to a sample. `buckets` gives the quantile boundaries of some features instead."""
        values = layout.arrange(features)
        if layout.mask:
            values = values[values[..., -1] != 0][:, :-1]
        values = _finite(values)
        levels = np.arange(1, _QUANTILES + 1) / (_QUANTILES + 1)
        knots = np.quantile(values, levels, axis=0, method="lower").T.copy()
        varied = values.min(axis=0) < values.max(axis=0)
        knots[~varied] = FINITE_LIMIT
        names = [spec.name for spec in layout.features for _ in range(layout.width(spec))]
        for channel, name in enumerate(names):
            if buckets and name in buckets:
                knots[channel] = np.quantile(buckets[name], levels, method="lower")
        logs = _signed_log(values).astype(np.float64)
        gain = varied / np.maximum(logs.std(axis=0), _MIN_DEVIATION)
        return cls(layout, knots, logs.mean(axis=0).astype(np.float32), gain.astype(np.float32))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the result for one observation."""
        inputs = 2 * len(self.knots)
        return (self.layout.mask.size, inputs + 1) if self.layout.mask else (inputs,)

    @property
    def rank_step(self) -> np.float32:
        """A quantile input is `rank * rank_step - 1`."""
        return np.float32(2 / self.knots.shape[1])

    def __call__(self, features: Features) -> np.ndarray:
        return self.normalise(self.layout.arrange(features))

    def normalise(self, arranged: np.ndarray) -> np.ndarray:
        masked = self.layout.mask is not None
        values = _finite(arranged[..., :-1] if masked else arranged)
        table, channel, first = self._search_table
        ranks = table.searchsorted(values * np.complex64(1j) + channel) - first
        logs = (_signed_log(values) - self.mean) * self.gain
        parts = [
            ranks.astype(np.float32) * self.rank_step - 1,
            np.maximum(np.minimum(logs, LOG_LIMIT), -LOG_LIMIT),
        ]
        return np.concatenate([*parts, arranged[..., -1:] != 0] if masked else parts, axis=-1)

    @functools.cached_property
    def _search_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Complex numbers sort by their real part first. With the channel as the real part, one
        # binary search ranks a whole observation.
        channels, quantiles = self.knots.shape
        channel = np.arange(channels).astype(np.complex64)
        table = (self.knots * np.complex64(1j) + channel[:, None]).ravel()
        return table, channel, np.arange(channels) * quantiles


def _finite(values: np.ndarray) -> np.ndarray:
    values = np.maximum(np.minimum(values, FINITE_LIMIT), -FINITE_LIMIT)
    values[values != values] = 0
    return values


def _signed_log(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(values)), values)
