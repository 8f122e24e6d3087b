"""What a run has done so far: the content of run.json."""

import dataclasses
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 1
_MAX_FAILURES_KEPT = 200
_MAX_POINTS_KEPT = 2000  # Of each curve.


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
    held_out_modules: int = 0  # Of the training programs.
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
    # The same three on the held-out modules.
    warm_start_module_gain: float | None = None
    last_module_gain: float | None = None
    best_module_gain: float | None = None
    best_iteration: int | None = None
    shipped_gains: dict[str, float] = dataclasses.field(default_factory=dict)  # By policy.
    llvm_gain: float | None = None  # Of the best policy's clone on LLVM's own features.
    # At each update: the mean reward of an episode, and KL and entropy if the learner has them.
    progress: list[dict[str, float]] = dataclasses.field(default_factory=list)
    validations: list[dict[str, float]] = dataclasses.field(default_factory=list)
    best_scores: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def moment(self) -> dict[str, float]:
        return {
            "iteration": self.iterations,
            "wall_seconds": self.wall_seconds,
            "cpu_seconds": self.cpu_seconds,
        }

    def add_validation(
        self, moment: dict[str, float], gain: float, module_gain: float | None
    ) -> None:
        modules = {} if module_gain is None else {"module_gain": module_gain}
        _add_point(self.validations, {**moment, "gain": gain, **modules})
        self.last_gain, self.last_module_gain = gain, module_gain
        if self.warm_start_gain is None:
            self.warm_start_gain, self.warm_start_module_gain = gain, module_gain

    def keep_last(self, scores: list[dict[str, Any]]) -> None:
        """The policy of the last validation, which had these `scores`, is now the best."""
        self.best_gain, self.best_module_gain = self.last_gain, self.last_module_gain
        self.best_iteration, self.best_scores = int(self.validations[-1]["iteration"]), scores

    def add_update(self, reward: float, statistics: Mapping[str, float]) -> None:
        self.updates += 1
        drift = {name: statistics[name] for name in ("kl", "entropy") if name in statistics}
        _add_point(self.progress, {"update": self.updates, "reward": reward, **drift})

    def add_failure(self, module: str, cause: str) -> bool:
        """Returns whether it is news."""
        if module in self.failures or len(self.failures) >= _MAX_FAILURES_KEPT:
            return False
        self.failures[module] = cause
        return True


def _add_point(curve: list[dict[str, float]], point: dict[str, float]) -> None:
    if len(curve) >= _MAX_POINTS_KEPT:
        del curve[1::2]
    curve.append(point)
