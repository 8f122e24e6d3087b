"""Building the whole program on the collector's workers. Several builds can run at once."""

import collections
import dataclasses
import threading
from collections.abc import Mapping, Sequence, Set
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from compiler_rl import progress
from compiler_rl.collect.collector import Collector, check_most_succeeded, staged_link
from compiler_rl.collect.executor import WorkerLost
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm.options import Option
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import Table, TablePolicy
from compiler_rl.problems.inlining import Inlining, compilation, frames, image
from compiler_rl.problems.size.image import Image
from compiler_rl.tune import trial
from compiler_rl.tune.program import table_of
from compiler_rl.tune.trial import Compiled, Trial

_REMEMBERED = 3  # Compiles per module, so that undoing an experiment costs none.

_Answer = Future[tuple[Compiled | str, float]]


class BuildError(Error):
    """A compile or the link failed. Other decisions or options may well succeed."""


@dataclasses.dataclass(frozen=True, eq=False)
class Build:
    modules: Mapping[str, Compiled]  # In the order of the link, which comes last if it optimises.
    image: Image

    @property
    def flash_bytes(self) -> int:
        return self.image.file.sizes().flash

    @property
    def frames(self) -> dict[str, int]:
        return frames.of_program((each.frames for each in self.modules.values()), self.image)

    def tables(self) -> dict[str, Table]:
        return {name: table_of(each.sites) for name, each in self.modules.items()}


class _Recent(NamedTuple):
    arguments: tuple[str, ...]
    table: Table | None
    answer: _Answer

    def follows(self, table: Table) -> bool:
        if table == self.table:
            return True
        finished = self.answer.done() and not self.answer.exception() and self.answer.result()[0]
        return isinstance(finished, Compiled) and table == table_of(finished.sites)


class Builder:
    def __init__(
        self, corpus: Corpus, collector: Collector, network: PortablePolicy, *, frames: bool
    ) -> None:
        """Leaves out the modules that plain clang fails on. With `frames`, builds have those."""
        assert isinstance(collector.problem, Inlining)
        self._corpus, self._collector, self._problem = corpus, collector, collector.problem
        self._network, self._frames = network, frames
        self.is_lto = bool(corpus.link and corpus.link.lto)
        self.exclude = collector.problem.exclude
        self._lock = threading.Lock()
        self._recent = collections.defaultdict[str, list[_Recent]](list)
        self.cpu_seconds = 0.0  # Of the workers.
        self.left_out: dict[str, str] = {}
        self._loaded: dict[str, tuple[Module, dict[str, Path]]] = {}
        names = [name for name in corpus.modules if name != LINK]
        for name in names:
            try:
                self._loaded[name] = corpus.load(name)
            except InputError as error:
                self.left_out[name] = str(error)
        self._largest_first = sorted(self._loaded, key=corpus.bitcode_bytes, reverse=True)
        built = self._compile(dict.fromkeys(self._loaded), (), self.left_out)
        check_most_succeeded(corpus.name, len(names), list(self.left_out.values()))
        self.modules = {name: self._loaded[name][0] for name in built}
        self._compile_seconds = [each.seconds for each in built.values()]
        self._link_seconds = 0.0

    def seconds(self, *, compiling: bool) -> float:
        """About the wall time of a build, which compiles either every module or none."""
        shared = sum(self._compile_seconds) / max(self._collector.executor.workers, 1)
        return self._link_seconds + compiling * max(shared, *self._compile_seconds)

    def by_heuristic(self, options: Sequence[Option], *, record: bool = False) -> Build:
        """The build that `options` give without a policy. With `record`, the link's sites too."""
        built = self._compile(dict.fromkeys(self.modules), options)
        return self._link(built, None, options, record=record)

    def by_tables(
        self,
        tables: Mapping[str, Table],
        options: Sequence[Option],
        *,
        declined: Set[str] = frozenset(),
        as_in: Mapping[str, Compiled] | None = None,
    ) -> Build:
        """The modules in `as_in` repeat those compiles exactly, whatever their tables say."""

        def policy(name: str) -> TablePolicy:
            if as_in and name in as_in:
                return self._repeating(as_in[name], as_in[name].decisions)
            own = declined if name == LINK else frozenset()  # Only the link meets others' calls.
            return TablePolicy(network=self._network, table=tables.get(name, {}), declined=own)

        built = self._compile({name: policy(name) for name in self.modules}, options)
        return self._link(built, policy(LINK), options)

    def storable(self, build: Build, options: Sequence[Option]) -> tuple[Build, dict[int, bool]]:
        """`build` as stored decisions repeat it, and those decisions by key.

        Modules that begin alike have the same keys. If they are tuned differently there, the later
        one follows the earlier, and is compiled again to learn the keys that come after.
        """
        merged: dict[int, bool] = {}
        built: dict[str, Compiled] = {}

        def clashes(each: Compiled) -> bool:
            return any(merged.get(key, wish) != wish for key, wish in each.decisions.items())

        for name in self.modules:
            built[name] = each = build.modules[name]
            if clashes(each):
                built |= self._compile({name: self._repeating(each, merged)}, options, reuse=False)
            merged |= built[name].decisions
        linked = build.modules.get(LINK)
        if any(built[name] is not build.modules[name] for name in built) or (
            linked and clashes(linked)
        ):
            build = self._link(built, self._repeating(linked, merged) if linked else None, options)
        return build, merged | (build.modules[LINK].decisions if linked else {})

    def _repeating(self, compiled: Compiled, forced: Mapping[int, bool]) -> TablePolicy:
        table = table_of(compiled.sites)
        return TablePolicy(network=self._network, table=table, forced=dict(forced))

    def _compile(
        self,
        policies: Mapping[str, TablePolicy | None],
        options: Sequence[Option],
        failures: dict[str, str] | None = None,
        *,
        reuse: bool = True,
    ) -> dict[str, Compiled]:
        """Raises `BuildError` at a failure, unless it can go into `failures`."""
        # The largest go first, so that the workers finish together.
        ordered = filter(policies.__contains__, self._largest_first)
        answers = {name: self._start(name, policies[name], options, reuse) for name in ordered}
        built = {}
        with progress.bar("Compiling", len(answers), leave=False, delay=30) as bar:
            for name in policies:
                try:
                    built[name] = self._result(name, answers[name])
                except BuildError as error:
                    if failures is None:
                        raise
                    failures[name] = str(error)
                bar.update()
        return built

    def _start(
        self, name: str, policy: TablePolicy | None, options: Sequence[Option], reuse: bool
    ) -> _Answer:
        module, paths = self._loaded[name]
        module = compilation.with_options(module, options)
        # Over the channel, the heuristic is also asked about calls that a policy never sees.
        alike = self._collector.executor.plugin and not self._problem.vocabulary
        with self._lock:
            recent = self._recent[name]
            for each in recent if reuse else ():
                if each.arguments == module.arguments and (
                    (alike or each.table is not None) and each.follows(policy.table)
                    if policy
                    else each.table is None
                ):
                    recent.remove(each)
                    break
            else:
                answer = self._submit(module, paths, policy, record=True)
                each = _Recent(module.arguments, policy.table if policy else None, answer)
            if reuse:
                recent[:] = [each, *recent[: _REMEMBERED - 1]]
        return each.answer

    def _link(
        self,
        built: Mapping[str, Compiled],
        policy: TablePolicy | None,
        options: Sequence[Option],
        *,
        record: bool = True,
    ) -> Build:
        objects = {name: each.object for name, each in built.items()}
        if not self._corpus.link:
            try:
                return Build(built, image.stand_in(self._collector.toolchain, objects))
            except ToolError as error:
                raise BuildError(f"The link of {self._corpus.name} failed: {error.cause}") from None
        with staged_link(self._corpus, objects) as (module, paths):
            module = compilation.with_options(module, options)
            linked = self._result(LINK, self._submit(module, paths, policy, record=record))
        assert module.link
        self._link_seconds = max(linked.seconds, 0.9 * self._link_seconds)
        stages = {LINK: linked} if module.link.lto else {}
        return Build({**built, **stages}, Image(linked.object, module.link.arguments))

    def _submit(
        self, module: Module, paths: Mapping[str, Path], policy: TablePolicy | None, *, record: bool
    ) -> _Answer:
        work = Trial(
            module=module,
            policy=policy,
            problem=self._problem,
            timeout=self._collector.timeout,
            record=record,
            frames=self._frames,
        )
        answer = self._collector.executor.submit(trial.run, work, paths)
        answer.add_done_callback(self._count)
        return answer

    def _count(self, answer: _Answer) -> None:
        if not answer.cancelled() and not answer.exception():
            self.cpu_seconds += answer.result()[1]

    def _result(self, name: str, answer: _Answer) -> Compiled:
        try:
            result, _ = answer.result()
        except WorkerLost as error:
            result = str(error)
        if isinstance(result, str):
            raise BuildError(f"{self._corpus.name}/{name} failed: {result}")
        return result
