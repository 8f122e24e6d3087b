"""Answering LLVM's advisors over their interactive channel.

    with Channel([INLINER], folder) as channel:
        channel.start([*command, *channel.mllvm_flags()], timeout=60)
        for query in channel:
            query.answer(0)

The host opens both ends of each FIFO. So nothing blocks if the compiler never opens them, and the
compiler may close and reopen them for its next source. The compiler's exit ends the stream.
"""

import contextlib
import dataclasses
import os
import select
import struct
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from compiler_rl.errors import ToolError
from compiler_rl.llvm import process
from compiler_rl.llvm.options import mllvm
from compiler_rl.llvm.wire import Decoder, Header, WireError

MAX_DECISIONS = 10_000_000  # Per module.
_POLL_MILLISECONDS = 500


@dataclasses.dataclass(frozen=True)
class Advisor:
    """One of LLVM's advisors, and the options that connect it to a channel."""

    name: str
    enable_option: str
    channel_option: str
    further_options: tuple[str, ...] = ()

    def options(self, folder: Path | str) -> tuple[str, ...]:
        base = f"{self.channel_option}={folder}/{self.name}"
        return self.enable_option, *self.further_options, base


INLINER = Advisor(
    "inliner",
    "-enable-ml-inliner=release",
    "-inliner-interactive-channel-base",
    # LLVM silently stops inlining once a module's IR has doubled. It counts the dead bodies of
    # templates too, so good decisions reach that limit in C++.
    ("-ml-advisor-size-increase-threshold=10",),
)
# Adds the heuristic's own answer to the inliner's features.
INCLUDE_DEFAULT = "-inliner-interactive-include-default"
EVICTION = Advisor(
    "eviction", "-regalloc-enable-advisor=release", "-regalloc-evict-interactive-channel-base"
)
PRIORITY = Advisor(
    "priority",
    "-regalloc-enable-priority-advisor=release",
    "-regalloc-priority-interactive-channel-base",
)


class AdvisedError(ToolError):
    """The failure of a compiler that had advisors."""

    replies: Mapping[Advisor, bytes]  # All that each was sent.


class Query(NamedTuple):
    """A decision that the compiler is waiting for."""

    advisor: Advisor
    header: Header
    stream: int
    context: str
    observation: bytes
    line: "_Line"

    def answer(self, value: float) -> None:
        assert self.header.advice
        reply = struct.pack(self.header.advice.code, value)
        os.write(self.line.reply_descriptor, reply)
        self.line.replies += reply


@dataclasses.dataclass
class _Line:
    advisor: Advisor
    reply_descriptor: int
    decoder: Decoder = dataclasses.field(default_factory=Decoder)
    replies: bytearray = dataclasses.field(default_factory=bytearray)
    stream: int = 0
    decisions: int = 0


class Channel:
    """The FIFOs of one run of clang or lld, and that process. Leaving the block kills it."""

    def __init__(self, advisors: Sequence[Advisor], directory: Path) -> None:
        self._advisors = advisors
        self._directory = directory
        self._cleanup = contextlib.ExitStack()
        self._lines: dict[int, _Line] = {}
        self._stderr = b""
        self._stderr_descriptor: int | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            for advisor in self._advisors:
                descriptors = []
                for end in ("out", "in"):
                    path = self._directory / f"{advisor.name}.{end}"
                    os.mkfifo(path, 0o600)
                    cleanup.callback(path.unlink, missing_ok=True)
                    descriptors.append(os.open(path, os.O_RDWR | os.O_NONBLOCK))
                    cleanup.callback(os.close, descriptors[-1])
                self._lines[descriptors[0]] = _Line(advisor, descriptors[1])
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def options(self, directory: str | None = None) -> list[str]:
        """LLVM's options for this channel. `directory` is another name for its folder."""
        folder = directory or self._directory
        return [option for advisor in self._advisors for option in advisor.options(folder)]

    def mllvm_flags(self) -> list[str]:
        return mllvm(*self.options())

    def start(
        self, command: Sequence[str], *, timeout: float | None, check: bool = True, **popen: Any
    ) -> None:
        """Starts the compiler. Unless `popen` redirects it, its stderr is drained and kept.

        With `check`, iterating raises `ToolError` at the end if the exit status is not 0.
        """
        self._command, self._timeout, self._check = command, timeout, check
        self._deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        # The child holds the only write end of this pipe, so its exit wakes `poll`.
        self._exit_descriptor, held = os.pipe()
        self._cleanup.callback(os.close, self._exit_descriptor)
        popen = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.PIPE,
            **popen,
            "pass_fds": (*popen.get("pass_fds", ()), held),
        }
        try:
            self.process = self._cleanup.enter_context(process.child(command, **popen))
        finally:
            os.close(held)
        if self.process.stderr:
            self._stderr_descriptor = self.process.stderr.fileno()
            os.set_blocking(self._stderr_descriptor, False)

    def streams(self, advisor: Advisor) -> int:
        """How many headers `advisor` has sent: 0 if the compiler never set it up."""
        return sum(line.decoder.streams for line in self._lines.values() if line.advisor == advisor)

    def take_stderr(self) -> bytes:
        """What the compiler wrote to stderr since the last call, cut in the middle if long."""
        self._drain_stderr()
        text, self._stderr = self._stderr, b""
        return text

    def error(self, reason: str) -> AdvisedError:
        error = AdvisedError(reason, self._command, self.take_stderr().decode(errors="replace"))
        error.replies = {line.advisor: bytes(line.replies) for line in self._lines.values()}
        return error

    def __iter__(self) -> Iterator[Query]:
        """Yields each query; answer it before asking for the next."""
        try:
            yield from self._serve()
            status = self._wait()
            if status and self._check:
                raise self.error(process.describe_exit(self._command[0], status))
            if not status:
                for line in self._lines.values():
                    line.decoder.finish()
        except WireError as error:
            raise self.error(f"the advisor channel is broken: {error}") from None
        except BlockingIOError:
            raise self.error("the compiler does not read its replies") from None

    def _serve(self) -> Iterator[Query]:
        poller = select.poll()
        for descriptor in (*self._lines, self._exit_descriptor, self._stderr_descriptor):
            if descriptor is not None:
                poller.register(descriptor, select.POLLIN)
        while time.monotonic() < self._deadline:
            events = poller.poll(_POLL_MILLISECONDS)
            exited = asked = False
            for descriptor, _ in events:
                if line := self._lines.get(descriptor):
                    asked = True
                    yield from self._read_queries(line, os.read(descriptor, 1 << 16))
                elif descriptor == self._exit_descriptor:
                    exited = True
                elif not self._drain_stderr():
                    poller.unregister(descriptor)
            # A daemon that the compiler started may keep the exit pipe open.
            if (exited and not asked) or (not events and self.process.poll() is not None):
                return
        raise self._timed_out()

    def _read_queries(self, line: _Line, data: bytes) -> Iterator[Query]:
        for header, stream, context, is_outcome, observation in line.decoder.feed(data):
            if is_outcome:
                continue
            if header.advice is None:
                raise WireError("its header does not describe the advice")
            line.decisions = line.decisions + 1 if stream == line.stream else 1
            line.stream = stream
            if line.decisions > MAX_DECISIONS:
                raise self.error(f"a module is over the limit of {MAX_DECISIONS} decisions")
            asked = time.monotonic()
            yield Query(line.advisor, header, stream, context, observation, line)
            # The limit is the compiler's. An agent may stop to learn between two answers.
            self._deadline += time.monotonic() - asked

    def _wait(self) -> int:
        pause = 0.0002  # The exit pipe closes a moment before the status is ready.
        while (status := self.process.poll()) is None:
            if time.monotonic() > self._deadline:
                raise self._timed_out()
            self._drain_stderr()
            time.sleep(pause)
            pause = min(2 * pause, 0.05)
        return status

    def _timed_out(self) -> ToolError:
        return self.error(process.describe_timeout(self._command[0], self._timeout))

    def _drain_stderr(self) -> bool:
        """Reads what is waiting. False once there will be no more."""
        if self._stderr_descriptor is None:
            return False
        try:
            data = os.read(self._stderr_descriptor, 1 << 20)
        except BlockingIOError:
            return True
        text, keep = self._stderr + data, process.STDERR_LIMIT
        self._stderr = text if len(text) <= 2 * keep else text[:keep] + text[-keep:]
        return bool(data)
