"""The static cost of an allocation, which stands in for run time."""

import dataclasses
from collections.abc import Mapping, Set

from compiler_rl.llvm import regalloc_remarks

# The weights of LLVM's own score for an allocation, in llvm/lib/CodeGen/RegAllocScore.cpp.
_LOAD, _STORE, _COPY = 4.0, 1.0, 0.2
WEIGHTS = {
    "Reloads": _LOAD,
    "FoldedReloads": _LOAD,
    "Spills": _STORE,
    "FoldedSpills": _STORE,
    "Copies": _COPY,
}


def read(records: bytes) -> dict[str, float]:
    """The cost of each function in optimisation records."""
    return {
        function: sum(WEIGHTS.get(kind, 0.0) * frequency for kind, frequency in totals.items())
        for function, totals in regalloc_remarks.frequencies(records).items()
    }


@dataclasses.dataclass(frozen=True)
class Costs:
    """Of each function in a module: after one compile, and under the default heuristic."""

    measured: Mapping[str, float]
    default: Mapping[str, float]
    # Those whose two costs cannot be compared. They count at the default's.
    unknown: Set[str] = frozenset()

    def of(self, function: str) -> float:
        return (self.default if function in self.unknown else self.measured).get(function, 0.0)

    def ratio(self, function: str) -> float:
        """Adding 1 keeps a function that costs next to nothing from counting for much."""
        return (self.of(function) + 1) / (self.default.get(function, 0.0) + 1)
