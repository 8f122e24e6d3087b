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

from compiler_rl import progress
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.watching import showing_progress
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.policy.interface import Policy
from compiler_rl.scoring import builds
from compiler_rl.storage import scratch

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


@dataclasses.dataclass(frozen=True)
class Comparison:
    command: str
    wall_time: Ratio
    cpu_time: Ratio
    output: Output

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class _Run(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    digest: bytes


def check(
    command: str | None, runs: int | None, link: str | None, corpora: Sequence[Corpus]
) -> None:
    """Raises `InputError` if these arguments do not make a benchmark."""
    if command is None:
        if link is not None or runs is not None:
            raise InputError("--benchmark_link and --benchmark_runs need a --benchmark_command.")
        return
    if len(corpora) > 1:
        raise InputError("--benchmark_command runs one program. Give one --data_path.")
    if corpora[0].link_stage:
        raise InputError(
            f"--benchmark_command cannot link {corpora[0].path}, which is from an LTO build. "
            "Build it with and without compiler-rl-cc, and time those."
        )
    for flag, text, wanted in (
        ("benchmark_command", command, builds.PROGRAM),
        ("benchmark_link", link, builds.PROGRAM),
        ("benchmark_link", link, builds.OBJECTS),
    ):
        if not isinstance(text, str | None):
            raise InputError(f"{flag} is {text!r}. Give a shell command as one string.")
        if text is not None and wanted not in text:
            raise InputError(f"--{flag} does not mention {wanted}. Put that where the path goes.")


def build_and_compare(
    command: str,
    runs: int,
    link: str | None,
    corpus: Corpus,
    policy: Policy | None,
    collector: Collector,
) -> Comparison:
    with scratch.directory() as folder:
        with showing_progress(collector, "Building", len(corpus.modules)) as watched:
            programs = builds.link_both(corpus, policy, watched, folder, link)
        with progress.bar("Benchmarking", runs, "pair") as bar:
            return compare(command, programs, runs, bar.update)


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
