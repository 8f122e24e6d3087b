"""Timing a user's command on the default's build and on a policy's."""

import dataclasses
import enum
import hashlib
import math
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.reports import builds, table

_TIMEOUT_SECONDS = 3600
_RESOLUTION_SECONDS = 1e-6
# Student's t for a two-sided 95% interval, by degrees of freedom.
_STUDENT = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26}
_STUDENT |= {12: 2.18, 19: 2.09, 29: 2.05, 60: 2.00}


class Output(enum.StrEnum):
    """How the standard output of the policy's build compares with the default's."""

    SAME = "same"
    DIFFERS = "differs"
    VARIES = "varies"  # Between runs of the default build, so it proves nothing.


@dataclasses.dataclass(frozen=True)
class Ratio:
    """The geometric mean of policy / default over pairs of runs, and its 95% interval."""

    ratio: float
    low: float
    high: float
    default_seconds: Sequence[float]
    policy_seconds: Sequence[float]

    @classmethod
    def of(cls, default: Sequence[float], policy: Sequence[float]) -> "Ratio":
        logs = [math.log(after / before) for before, after in zip(default, policy, strict=True)]
        student = _STUDENT[max(degrees for degrees in _STUDENT if degrees < len(logs))]
        mean = statistics.fmean(logs)
        margin = student * statistics.stdev(logs) / math.sqrt(len(logs))
        low, high = math.exp(mean - margin), math.exp(mean + margin)
        return cls(math.exp(mean), low, high, default, policy)

    def row(self) -> dict[str, str]:
        return {
            "default": f"{statistics.geometric_mean(self.default_seconds):.4f} s",
            "policy": f"{statistics.geometric_mean(self.policy_seconds):.4f} s",
            "ratio": f"{self.ratio:.4f}",
            "95% interval": f"{self.low:.4f} to {self.high:.4f}",
        }


@dataclasses.dataclass(frozen=True)
class Comparison:
    command: str
    wall_time: Ratio
    cpu_time: Ratio
    output: Output

    def describe(self) -> str:
        clocks = {"wall time": self.wall_time, "CPU time": self.cpu_time}
        rows = [{"benchmark": name, **ratio.row()} for name, ratio in clocks.items()]
        verdict = {
            Output.SAME: "Both builds print the same output.",
            Output.DIFFERS: "The builds print different output.",
            Output.VARIES: "Output was not compared: the default build's varies from run to run.",
        }
        return f"{table.format_rows(rows)}\n{verdict[self.output]}"

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class _Run(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    digest: bytes


def compare(
    command: str, programs: builds.Programs, runs: int, advance: Callable[[], object] = lambda: None
) -> Comparison:
    """Runs `command` in pairs, so that a drift in the machine's speed hits both builds alike."""
    results: dict[Path, list[_Run]] = {program: [] for program in programs}
    for pair in range(runs + 1):
        for program in reversed(programs) if pair % 2 else programs:
            results[program].append(_run(command, program, programs))
        if pair:
            advance()
    expected, found = ({run.digest for run in results[program]} for program in programs)
    output = Output.SAME if found == expected else Output.DIFFERS
    default, policy = (results[program][1:] for program in programs)  # The first fills the caches.
    return Comparison(
        command,
        Ratio.of([run.wall_seconds for run in default], [run.wall_seconds for run in policy]),
        Ratio.of([run.cpu_seconds for run in default], [run.cpu_seconds for run in policy]),
        Output.VARIES if len(expected) > 1 else output,
    )


def _run(command: str, program: Path, programs: builds.Programs) -> _Run:
    started, used = time.perf_counter(), _child_seconds()
    try:
        printed = process.run(builds.shell(command, program), timeout=_TIMEOUT_SECONDS).stdout
    except ToolError as error:
        if program == programs.policy:
            raise Error(f"The benchmark fails on the policy's build: {error.cause}") from None
        raise InputError(
            f"The benchmark fails on the default build: {error.cause}\nCorrect --benchmark_command."
        ) from None
    wall, cpu = time.perf_counter() - started, _child_seconds() - used
    printed = printed.replace(str(program), builds.PROGRAM)  # A program may print its own path.
    digest = hashlib.sha256(printed.encode(errors="surrogateescape")).digest()
    return _Run(wall, max(cpu, _RESOLUTION_SECONDS), digest)


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
