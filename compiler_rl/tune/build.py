"""Building the whole program by its tables, on the collector's workers."""

import dataclasses
import hashlib
from collections.abc import Mapping, Set
from concurrent.futures import Future
from pathlib import Path

from compiler_rl import progress
from compiler_rl.collect import task
from compiler_rl.collect.collector import Collector, check_most_succeeded
from compiler_rl.collect.executor import WorkerLost
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import cc1
from compiler_rl.llvm.options import mllvm
from compiler_rl.policy.interface import Policy
from compiler_rl.problems.episode import Play
from compiler_rl.storage import scratch
from compiler_rl.tune import trial
from compiler_rl.tune.program import Outcome, Program
from compiler_rl.tune.table import Table, TablePolicy, table_of
from compiler_rl.tune.trial import Compiled

# What a function counts as if its stack frame has grown too much: more than any move can save.
FORBIDDEN = 1 << 40
# The outliner's functions belong to no caller, and it changes callers that no experiment touched.
_NO_OUTLINER = tuple(mllvm("-enable-machine-outliner=never"))


class BuildError(Error):
    """A compile or the link failed. Other decisions may well succeed."""


class Builder:
    def __init__(
        self, corpus: Corpus, collector: Collector, network: Policy, max_frame_growth: int | None
    ) -> None:
        """Builds with the default's decisions, and leaves out the modules that fail even so."""
        self._corpus, self._collector, self._network = corpus, collector, network
        self._max_frame_growth = max_frame_growth
        self._latest: dict[str, Compiled] = {}
        self._default_frames: dict[str, int] = {}
        self.cpu_seconds = 0.0  # Of the workers.
        self.left_out: dict[str, str] = {}

        names = [name for name in corpus.modules if name != LINK]
        built = self._compile(dict.fromkeys(names), self.left_out)
        check_most_succeeded(corpus.name, len(names), list(self.left_out.values()))
        self._names = list(built)
        built |= self._link(built, None)
        for each in built.values():
            for name, size in each.frames.items():
                self._default_frames[name] = max(size, self._default_frames.get(name, 0))
        self.default = self._program(built)
        self.default_decisions = {name: each.decisions for name, each in built.items()}

    def build(
        self,
        tables: Mapping[str, Table],
        *,
        declined: Set[str] = frozenset(),
        as_default: Set[str] = frozenset(),
    ) -> Program:
        """Compiles what differs from the last build. The modules `as_default` ignore tables."""

        def policy(name: str) -> TablePolicy:
            forced = dict(self.default_decisions[name]) if name in as_default else {}
            table = tables.get(name, {})
            own = declined if name == LINK else frozenset()  # Only the link meets others' calls.
            return TablePolicy(network=self._network, table=table, declined=own, forced=forced)

        stale = [
            name
            for name in self._names
            if name in as_default
            or name not in self._latest
            or table_of(self._latest[name].outcome) != tables.get(name)
        ]
        self._latest |= self._compile({name: policy(name) for name in stale})
        built = {name: self._latest[name] for name in self._names}
        self._latest |= self._link(built, policy(LINK) if self._corpus.link_stage else None)
        return self._program(self._latest)

    def decisions(self) -> dict[int, bool]:
        """The last build's decisions by key.

        Modules that begin alike have the same keys. If they are tuned differently there, the later
        one follows the earlier, and is compiled again to learn the keys that come after.
        """
        merged: dict[int, bool] = {}
        built: dict[str, Compiled] = {}
        changed = False
        for name in (*self._names, *filter(None, [self._corpus.link_stage])):
            each = self._latest[name]
            clash = any(merged.get(key, answer) != answer for key, answer in each.decisions.items())
            if clash or (changed and name == LINK):
                table = table_of(each.outcome)
                policy = TablePolicy(network=self._network, table=table, forced=dict(merged))
                again = self._link(built, policy) if name == LINK else self._compile({name: policy})
                each, changed = again[name], True
            built[name] = each
            merged |= each.decisions
        return merged

    def _compile(
        self, policies: Mapping[str, Policy | None], failures: dict[str, str] | None = None
    ) -> dict[str, Compiled]:
        """Raises `BuildError` at a failure, unless it can go into `failures`."""
        futures, built = {}, {}
        try:
            # The largest go first, so that the workers finish together.
            for name in sorted(policies, key=self._corpus.bitcode_bytes, reverse=True):
                try:
                    futures[name] = self._submit(*self._corpus.load(name), policies[name])
                except InputError as error:
                    if failures is None:
                        raise
                    failures[name] = str(error)
            with progress.bar("Compiling", len(futures), leave=False, delay=30) as bar:
                for name in filter(futures.__contains__, policies):
                    try:
                        built[name] = self._result(name, futures[name])
                    except BuildError as error:
                        if failures is None:
                            raise
                        failures[name] = str(error)
                    bar.update()
        finally:
            for future in futures.values():
                future.cancel()
        return built

    def _link(self, built: Mapping[str, Compiled], policy: Policy | None) -> dict[str, Compiled]:
        """Runs the corpus's own link. Without one nothing is dropped, and `Program` is exact."""
        if not self._corpus.link:
            return {}
        module, paths = self._corpus.load(LINK)
        with scratch.directory() as folder:
            digests = {}
            for name, each in built.items():
                digest = digests[name] = hashlib.sha256(each.object).hexdigest()
                if digest not in paths:
                    paths[digest] = folder / digest
                    paths[digest].write_bytes(each.object)
            module = dataclasses.replace(module, link=self._corpus.link.with_objects(digests))
            return {LINK: self._result(LINK, self._submit(module, paths, policy))}

    def _submit(
        self, module: Module, paths: Mapping[str, Path], policy: Policy | None
    ) -> Future[Compiled | str]:
        if self._max_frame_growth is None:  # Outlining a call makes a frame grow.
            module = _without_outliner(module)
        collector, play = self._collector, Play(policy=policy, keep_object=True)
        work = task.Task(module.name, collector.problem, module, (play,), collector.timeout)
        return collector.executor.submit(trial.run, work, paths)

    def _result(self, name: str, future: Future[Compiled | str]) -> Compiled:
        try:
            result = future.result()
        except WorkerLost as error:
            result = str(error)
        if isinstance(result, str):
            raise BuildError(f"{self._corpus.name}/{name} failed: {result}")
        self.cpu_seconds += result.cpu_seconds
        return result

    def _program(self, built: Mapping[str, Compiled]) -> Program:
        if self._corpus.link and not self._corpus.link_stage:
            # The objects know each function's tables; the image only says which it kept.
            kept = trial.function_names(built[LINK])
            return Program({name: self._outcome(built[name], kept) for name in self._names})
        names = (*self._names, *filter(None, [self._corpus.link_stage]))
        return Program({name: self._outcome(built[name]) for name in names})

    def _outcome(self, compiled: Compiled, kept: Set[str] | None = None) -> Outcome:
        functions = {
            name: function._replace(
                size=FORBIDDEN if self._grew_too_much(name, compiled) else function.size,
                # The user's link may drop a function that is exported.
                exported=function.exported
                and not (self._corpus.link and self._corpus.link.is_users),
            )
            for name, function in compiled.outcome.functions.items()
            if kept is None or name in kept
        }
        return dataclasses.replace(compiled.outcome, functions=functions)

    def _grew_too_much(self, name: str, compiled: Compiled) -> bool:
        if self._max_frame_growth is None or name not in self._default_frames:
            return False
        return compiled.frames.get(name, 0) > self._default_frames[name] + self._max_frame_growth


def _without_outliner(module: Module) -> Module:
    if module.link:
        link = dataclasses.replace(module.link, arguments=(*module.link.arguments, *_NO_OUTLINER))
        return dataclasses.replace(module, link=link)
    if cc1.emits_bitcode(module.arguments):
        return module
    return dataclasses.replace(module, arguments=(*module.arguments, *_NO_OUTLINER))
