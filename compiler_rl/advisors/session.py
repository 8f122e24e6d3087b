"""One run of clang or lld in which policies make the decisions.

    with Session(work, folder, inliner, plugin) as session:
        session.start(timeout=60)
        streams = session.finish()

The launcher, training, `evaluate` and `tune` all compile this way, so what was measured is what
gets built. With a `plugin`, inlining goes through it; the register allocator is only ever reached
through the channel. Nothing here needs NumPy, and the compiler dies with this process.
"""

import contextlib
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from compiler_rl.advisors import route
from compiler_rl.advisors.channel.fifo import INLINER, AdvisedError, Advisor, Channel, Query
from compiler_rl.advisors.channel.inlining import ChannelInlining
from compiler_rl.advisors.plugin.compiled import Plugin
from compiler_rl.advisors.plugin.inlining import PluginInlining
from compiler_rl.advisors.records import Stream
from compiler_rl.advisors.request import Flags, Inliner, Work
from compiler_rl.llvm import ir2vec, lld, remarks
from compiler_rl.llvm.options import mllvm
from compiler_rl.llvm.wire import Header

if TYPE_CHECKING:
    from compiler_rl.policy.interface import Actor

# Given a module's header, gives the function that answers the module's queries.
Allocator = Callable[[Header], Callable[[Query], float]]


class PluginRunError(AdvisedError):
    """The failure of a compiler whose inliner was advised through the plugin."""

    inliner: Inliner


class Session:
    def __init__(
        self,
        work: Work,
        folder: Path,
        inliner: Inliner | None,
        plugin: Plugin | None,
        *,
        allocators: Mapping[Advisor, Allocator] | None = None,
        vocabulary: ir2vec.Vocabulary | None = None,
        remark_passes: Sequence[str] = (),
        alias: str | None = None,
    ) -> None:
        """`folder` is private to this session, and `alias` is what the command calls it.

        The remarks of `remark_passes` are written to `remark_files()`.
        """
        self._work, self._folder, self._alias = work, folder, alias or str(folder)
        self._allocators, self._passes = allocators or {}, list(remark_passes)
        self._answerers: dict[Advisor, tuple[int, Callable[[Query], float]]] = {}
        self._inlining: ChannelInlining | PluginInlining | None = None
        if not inliner:
            return
        vocabulary = ir2vec.choose(vocabulary, inliner.metadata)
        metadata = {**inliner.metadata, **(vocabulary.as_metadata() if vocabulary else {})}
        if plugin and not route.needs_channel(metadata):
            self._inlining = PluginInlining(inliner, plugin, work, folder, self._alias)
            return
        if not inliner.fits_channel:
            raise route.refusal(inliner.name, work.toolchain().clang)
        self._inlining = ChannelInlining(inliner, vocabulary, work, folder, self._alias)
        if inliner.record:  # The channel sends no names, so they are read from remarks afterwards.
            self._passes.append(remarks.DECISIONS)

    def __enter__(self) -> Self:
        asks = bool(self._inlining and self._inlining.asks)
        with contextlib.ExitStack() as cleanup:
            self._inlining_flags = self._inlining.prepare(cleanup) if self._inlining else Flags()
            advisors = [*self._allocators, *[INLINER] * asks]
            self._channel = cleanup.enter_context(Channel(advisors, self._folder))
            self._cleanup = cleanup.pop_all()
        self.uses_fifos = bool(advisors)
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self._channel.process

    @property
    def uses_plugin(self) -> bool:
        return isinstance(self._inlining, PluginInlining)

    @property
    def actors(self) -> Sequence["Actor"]:
        """Those that answered the inliner from Python, one per stream."""
        return self._inlining.answers.actors if self._inlining else ()

    def start(self, *, timeout: float | None, **options: Any) -> None:
        """Starts the run. `options` are those of `Channel.start`."""
        shared = mllvm(*(word for each in self._allocators for word in each.options(self._alias)))
        compile_flags = [*self._inlining_flags.compile, *shared]
        link_flags = [*self._inlining_flags.link, *shared]
        if self.uses_fifos:
            link_flags.append(lld.ONE_JOB)
        if passes := "|".join(self._passes):
            compile_flags += remarks.record_flags(self._remarks, passes)
            link_flags += remarks.link_record_flags(self._remarks, passes)
        command = self._work.command(Flags(compile_flags, link_flags))
        self._channel.start(command, timeout=timeout, **options)

    def load_policy(self) -> None:
        """Lets that happen while the compiler parses, instead of at its first question."""
        if self._inlining and self._inlining.asks:
            self._inlining.answers.load()

    def finish(self) -> list[Stream]:
        """Answers until the run ends. The streams have decisions if the inliner asked to record."""
        try:
            for query in self._channel:
                query.answer(self._reply(query))
        except AdvisedError as error:
            if not isinstance(self._inlining, PluginInlining):
                raise
            failure = PluginRunError(error.reason, error.command, error.stderr)
            failure.replies, failure.inliner = error.replies, self._inlining.inliner
            raise failure from None
        if not self._inlining or self.process.returncode:
            return []
        return self._inlining.streams(self.remark_files())

    def mark(self, sources: Mapping[Path, str], *, may_be_cached: bool) -> bool:
        """Gives a compile's objects the mark that `Inliner.mark` asks for. Call it after `finish`.

        `sources` has the file name of each object's source, in the order of compiling. It is false
        if a compiler cache supplied an object whose decisions are not known.
        """
        if not isinstance(self._inlining, ChannelInlining):
            return True  # The plugin has done it.
        from_cache = may_be_cached and not self.modules_asked(INLINER)
        return self._inlining.mark(sources, from_cache=from_cache)

    def modules_asked(self, advisor: Advisor) -> int:
        """How many modules have set up `advisor` to ask over its FIFO."""
        return self._channel.streams(advisor)

    def remark_files(self) -> list[Path]:
        return remarks.written(self._remarks)

    @property
    def _remarks(self) -> Path:
        return self._folder / "remarks.yaml"

    def _reply(self, query: Query) -> float:
        if query.advisor == INLINER:
            assert self._inlining
            return self._inlining.reply(query, self._channel)
        stream, answer = self._answerers.get(query.advisor, (None, None))
        if answer is None or stream != query.stream:
            answer = self._allocators[query.advisor](query.header)
            self._answerers[query.advisor] = query.stream, answer
        return answer(query)
