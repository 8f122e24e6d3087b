"""How the levers' tables name processors: by prefixes of the triple, with `thumb` for Arm."""

import re
import statistics
from collections.abc import Mapping, Sequence


def matches(triple: str, prefixes: Sequence[str]) -> bool:
    return re.sub("^arm64", "aarch64", re.sub("^arm(?!64)", "thumb", triple)).startswith(
        tuple(prefixes)
    )


def expected(triple: str, by_target: Mapping[str, float] | None, otherwise: float) -> float:
    """The figure for `triple`, or else the mean of the others."""
    figures = by_target or {}
    own = [value for target, value in figures.items() if matches(triple, [target])]
    return statistics.mean(own or list(figures.values()) or [otherwise])
