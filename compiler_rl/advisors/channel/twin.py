"""Second runs of a compile or link, for what the channel does not tell.

The channel sends no names. But when asked for the heuristic's decision too, LLVM runs the heuristic
before each query, and under an impossible threshold it declines with a remark that has both names.
Those options change the features, so they go to a twin that is given the same answers.
"""

import contextlib
import dataclasses
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any, Self

from compiler_rl.advisors.channel import definitions
from compiler_rl.advisors.channel.fifo import INCLUDE_DEFAULT, INLINER, Channel, Query
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, process
from compiler_rl.llvm.options import mllvm
from compiler_rl.llvm.remarks import CallSite

_DECLINE_ALL = (
    INCLUDE_DEFAULT,
    "-inline-threshold=-1000000",
    "-inlinehint-threshold=-1000000",
)
# A call before `unreachable` has a threshold of 0 regardless, so its cost must not be negative.
_NO_SAVINGS = ("-inline-instr-cost=0", "-inline-call-penalty=0")
_REMARK_FLAGS = ("-Rpass-missed=^inline$", "-fmessage-length=0", "-fno-caret-diagnostics")
# The user's flags that would keep remarks from being printed, or from being read.
_HIDING_REMARKS = (
    "-fdiagnostics-hotness-threshold", "--opt-remarks-hotness-threshold", "-Rno-",
    "--plugin-opt=opt-remarks-hotness-threshold", "-plugin-opt=opt-remarks-hotness-threshold",
)  # fmt: skip
# With a profile, an earlier run of the heuristic would heed `_NO_SAVINGS` too.
_WITH_PROFILE = ("-fprofile-instrument", "-fprofile-sample-use")
_REMARK = re.compile(rb"'\x01?([^'\n]*)' (?:is )?(not )?inlined into '\x01?([^'\n]*)'")
# Features that the twin's options leave alone.
_IN_STEP = ("node_count", "edge_count", "callsite_height", "caller_users", "callee_users")


@dataclasses.dataclass(frozen=True)
class Job:
    """A `clang -cc1` or lld command that writes nothing but its output, so it can run again."""

    command: tuple[str, ...]
    directory: Path | None = None
    stdin: Path | None = None
    timeout: float | None = None
    advisor_flags: tuple[str, ...] = ()  # What else it needs in a run that has the channel.

    @property
    def is_link(self) -> bool:
        return "-cc1" not in self.command

    def with_remarks(self, *options: str) -> list[str]:
        """The command that prints the heuristic's decisions and discards its output."""
        if self.is_link:
            flags = mllvm("-pass-remarks=^inline$", "-pass-remarks-missed=^inline$")
        else:
            flags = ["-Rpass=^inline$", *_REMARK_FLAGS]
        command = cc1.without(self.command, {"-fdiagnostics-format"}, _HIDING_REMARKS)
        return [*command, *flags, *mllvm(*options), "-o", os.devnull]

    def redirections(self, log: IO[bytes], cleanup: contextlib.ExitStack) -> dict[str, Any]:
        stdin = cleanup.enter_context(open(self.stdin or os.devnull, "rb"))  # noqa: SIM115
        # Clang prints remarks to stderr, and lld to stdout.
        return {"cwd": self.directory, "stdin": stdin, "stdout": log, "stderr": log}


def default_decisions(job: Job) -> list[CallSite]:
    """What the heuristic does when it makes every decision, in order."""
    command = job.with_remarks()
    with tempfile.TemporaryFile() as log, contextlib.ExitStack() as cleanup:
        child = cleanup.enter_context(process.child(command, **job.redirections(log, cleanup)))
        try:
            status = child.wait(job.timeout)
        except subprocess.TimeoutExpired:
            raise ToolError(process.describe_timeout(command[0], job.timeout), command) from None
        log.seek(0)
        text = log.read()
    # An image may fit its memory only with the policy; by then the decisions have been made.
    if status and not (job.is_link and status == 1):
        errors = text[-process.STDERR_LIMIT :].decode(errors="replace")
        raise ToolError(process.describe_exit(command[0], status), command, errors)
    return _call_sites(text)


class Twin:
    """Runs `job` in step with another process. Leaving the block kills it."""

    def __init__(self, job: Job, parent: Path) -> None:
        self.job = job
        self._parent = parent
        self._modules: set[str] = set()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._parent)))
            self._dumps = folder / "ir"
            self._channel = cleanup.enter_context(Channel([INLINER], folder))
            log = cleanup.enter_context((folder / "remarks").open("wb"))
            self._log = cleanup.enter_context((folder / "remarks").open("rb"))
            options = [*self._channel.options(), *_DECLINE_ALL]
            if not any(word.startswith(_WITH_PROFILE) for word in self.job.command):
                options += _NO_SAVINGS
            if self.job.is_link:
                options += definitions.options(self._dumps)
            self._channel.start(
                [*self.job.with_remarks(*options), *self.job.advisor_flags],
                timeout=self.job.timeout,
                **self.job.redirections(log, cleanup),
            )
            self._queries = iter(self._channel)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def site(self, query: Query, modules: frozenset[str]) -> tuple[str, str] | None:
        """The caller and callee of the other process's `query`, which is about one of `modules`.

        None in the rare case that the heuristic would inline at any cost.
        """
        for own in self._queries:
            self._query = own
            remarks = self._log.read()
            if self.job.is_link and not modules <= self._modules:
                self._modules |= definitions.take(self._dumps).modules
                if not modules <= self._modules:
                    own.answer(0)  # A ThinLTO module that is of no interest.
                    continue
            if _progress(own) != _progress(query):
                break
            return last_site(remarks)
        raise self._channel.error("a second run of the compiler did not ask the same questions")

    def answer(self, value: float) -> None:
        self._query.answer(value)


def naming_flags() -> list[str]:
    """`-cc1` flags that name most sites without a twin, if `probe.reports_default` holds."""
    return [*_REMARK_FLAGS, *mllvm(*_DECLINE_ALL)]


def last_site(remarks: bytes) -> tuple[str, str] | None:
    """The caller and callee of the last remark."""
    sites = _call_sites(remarks)
    return (sites[-1].caller, sites[-1].callee) if sites else None


def _progress(query: Query) -> list[bytes]:
    offsets = query.header.offsets
    return [query.observation[offsets[name] :][:8] for name in _IN_STEP if name in offsets]


def _call_sites(text: bytes) -> list[CallSite]:
    return [
        CallSite(caller.decode(errors="replace"), callee.decode(errors="replace"), not declined)
        for callee, declined, caller in _REMARK.findall(text)
    ]
