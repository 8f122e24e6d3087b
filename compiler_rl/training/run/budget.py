"""When one invocation of training stops."""

import dataclasses
import time


@dataclasses.dataclass(frozen=True)
class Budget:
    """Whichever of `minutes` and `iterations` ends first. The clock starts with the object."""

    minutes: float | None = None
    iterations: int | None = None
    start: float = dataclasses.field(default_factory=time.monotonic)

    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def share_used(self, iterations: int = 0, reserve_seconds: float = 0.0) -> float:
        """From 0 to 1, after `iterations` of this invocation."""
        shares = [0.0]
        if self.minutes is not None:
            shares.append((self.elapsed() + reserve_seconds) / (60 * self.minutes))
        if self.iterations is not None:
            shares.append(iterations / self.iterations)
        return min(max(shares), 1.0)
