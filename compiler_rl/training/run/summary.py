"""What a run has done so far: the content of run.json."""

import dataclasses
from typing import Any

FORMAT_VERSION = 1
_MAX_FAILURES_KEPT = 200
_MAX_VALIDATIONS_KEPT = 2000


@dataclasses.dataclass(kw_only=True)
class Summary:
    format_version: int = FORMAT_VERSION
    problem: str
    algorithm: str = ""
    seed: int
    clang: str = ""
    gin: str = ""
    train_programs: list[str] = dataclasses.field(default_factory=list)
    validation_programs: list[str] = dataclasses.field(default_factory=list)
    held_out: bool = False
    iterations: int = 0
    updates: int = 0
    episodes: int = 0
    dropped_episodes: int = 0  # Too stale to learn from; not among `episodes`.
    decisions: int = 0
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0  # Of the learner, the workers and clang.
    compiler_seconds: float = 0.0  # Of clang alone.
    agreement: float | None = None  # Of a clone, with the decisions that it imitates.
    warm_start_gain: float | None = None
    last_gain: float | None = None
    best_gain: float | None = None
    validations: list[dict[str, float]] = dataclasses.field(default_factory=list)
    best_scores: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def moment(self) -> dict[str, float]:
        return {
            "iteration": self.iterations,
            "wall_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
        }

    def add_validation(self, moment: dict[str, float], gain: float) -> bool:
        """Returns whether it is the best so far."""
        if len(self.validations) >= _MAX_VALIDATIONS_KEPT:
            del self.validations[1::2]
        self.validations.append({**moment, "gain": gain})
        self.last_gain = gain
        if self.warm_start_gain is None:
            self.warm_start_gain = gain
        if self.best_gain is not None and gain <= self.best_gain:
            return False
        self.best_gain = gain
        return True

    def add_failure(self, module: str, cause: str) -> bool:
        """Returns whether it is news."""
        if module in self.failures or len(self.failures) >= _MAX_FAILURES_KEPT:
            return False
        self.failures[module] = cause
        return True
