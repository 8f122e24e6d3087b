"""Building all targets on the collector's workers. Several builds can run at once."""

import collections
import contextlib
import threading
from collections.abc import Mapping, Sequence, Set
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from compiler_rl import progress
from compiler_rl.binary.size.image import Image
from compiler_rl.collect.collector import Collector, check_most_succeeded, staged_link
from compiler_rl.collect.executor import WorkerLost
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.errors import Error, InputError, ToolError
from compiler_rl.llvm import cc1
from compiler_rl.llvm.options import Option
from compiler_rl.policy import decisions, objectives
from compiler_rl.policy.decisions import Decisions, Recipes
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy, Table, TablePolicy
from compiler_rl.problems.inlining import Inlining, compilation, image
from compiler_rl.search import trial
from compiler_rl.search.build import Build, Linked
from compiler_rl.search.program import table_of
from compiler_rl.search.trial import Compiled, Trial

_REMEMBERED = 3  # Compiles per module, so that undoing an experiment costs none.

_Answer = Future[tuple[Compiled | str, float]]


class BuildError(Error):
    """A compile or the link failed. Other decisions or options may well succeed."""


class _Order(NamedTuple):
    """How to make one module."""

    policy: Policy | None = None
    table: Table | None = None  # None if the heuristic decides.
    recipes: Recipes = decisions.NO_RECIPES
    explain: bool = False
    record: bool = True
    reusable: bool = True


class _Recent(NamedTuple):
    arguments: tuple[str, ...]
    order: _Order
    answer: _Answer

    def serves(self, wanted: _Order) -> bool:
        own = self.order
        if wanted.explain > own.explain or (wanted.table is None and own.table is not None):
            return False
        if (wanted.table, wanted.recipes) == (own.table, own.recipes):
            return True
        done = self.answer.done() and not self.answer.exception() and self.answer.result()[0]
        return (
            isinstance(done, Compiled)
            and (wanted.table == own.table or wanted.table == table_of(done.sites))
            and all(wanted.recipes.get(name) == own.recipes.get(name) for name in done.emits)
        )


class Builder:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        collector: Collector,
        network: PortablePolicy | None,
        *,
        frames: bool = False,
        counts: bool = False,
    ) -> None:
        """Leaves out the modules that plain clang fails on.

        With `frames`, builds have stack frames, and with `counts` executed instructions.
        """
        assert isinstance(collector.problem, Inlining)
        self.corpora, self._collector, self._problem = corpora, collector, collector.problem
        self._network, self._frames, self._counts = network, frames, counts
        self.is_lto = any(corpus.link and corpus.link.lto for corpus in corpora)
        self.exclude = collector.problem.exclude
        self._lock = threading.Lock()
        self._recent = collections.defaultdict[str, list[_Recent]](list)
        self.cpu_seconds = 0.0  # Of the workers.
        self.left_out: dict[str, str] = {}
        self._loaded: dict[str, tuple[Module, dict[str, Path]]] = {}
        self._sizes: dict[str, int] = {}
        self._names = [self._load(corpus) for corpus in corpora]
        attempts = len(self._loaded) + len(self.left_out)
        built = self._compile(dict.fromkeys(self._loaded, _Order()), (), self.left_out)
        check_most_succeeded(corpora[0].name, attempts, list(self.left_out.values()))
        self.modules = {name: self._loaded[name][0] for name in built}
        self._compile_seconds = [each.seconds for each in built.values()]
        self._link_seconds = 0.0

    def seconds(self, *, compiling: bool) -> float:
        """About the wall time of a build, which compiles either every module or none."""
        shared = sum(self._compile_seconds) / max(self._collector.executor.workers, 1)
        return self._link_seconds + compiling * max(shared, *self._compile_seconds)

    def by_heuristic(self, options: Sequence[Option], *, record: bool = False) -> Build:
        """The build that `options` give without a policy. With `record`, the link's sites too."""
        orders = dict.fromkeys(self.modules, _Order())
        return self._link(self._compile(orders, options), _Order(record=record), options)

    def by_tables(
        self,
        tables: Mapping[str, Table],
        options: Sequence[Option],
        *,
        declined: Set[str] = frozenset(),
        recipes: Recipes | None = None,
        explain: bool = False,
    ) -> Build:
        """With `explain`, the build has listings."""

        def order(name: str) -> _Order:
            is_early = name != LINK and cc1.emits_bitcode(self.modules[name].arguments)
            policy = TablePolicy(
                network=self._network,
                table=tables.get(name, {}),
                declined=declined if name == LINK else frozenset(),  # It meets others' calls.
                recipes={} if is_early else recipes or {},
            )
            # Bitcode is seldom compiled again, so it had better be ready for storing.
            return _Order(policy, policy.table, policy.recipes, explain or is_early)

        built = self._compile({name: order(name) for name in self.modules}, options)
        return self._link(built, order(LINK), options)

    def for_speed(self, recipes: Recipes) -> Build:
        """The heuristic's build with `recipes`, which apply to code that is built for speed."""
        policy = NamedPolicy(Decisions({"objective": objectives.SPEED}, recipes=recipes), None)
        order = _Order(policy, recipes=recipes, record=False)
        return self._link(self._compile(dict.fromkeys(self.modules, order), ()), order, ())

    def by_policy(self, policy: Policy, options: Sequence[Option], *, explain: bool) -> Build:
        """The build that the launcher makes with `policy`."""
        order = _Order(policy, explain=explain, reusable=False)
        return self._link(
            self._compile(dict.fromkeys(self.modules, order), options), order, options
        )

    def _load(self, corpus: Corpus) -> dict[str, str]:
        """Returns what its modules are called here, where a shared one has one name."""
        shared = {module.content: name for name, (module, _) in self._loaded.items()}
        names = {}
        for name in corpus.modules:
            if name == LINK:
                continue
            own = name if corpus is self.corpora[0] else f"{corpus.name}/{name}"
            try:
                module, paths = corpus.load(name)
            except InputError as error:
                self.left_out[own] = str(error)
                continue
            names[name] = shared.get(module.content, own)
            self._loaded.setdefault(names[name], (module, paths))
            self._sizes[names[name]] = corpus.bitcode_bytes(name)
        return names

    def _compile(
        self,
        orders: Mapping[str, _Order],
        options: Sequence[Option],
        failures: dict[str, str] | None = None,
    ) -> dict[str, Compiled]:
        """Raises `BuildError` at a failure, unless it can go into `failures`."""
        # The largest go first, so that the workers finish together.
        ordered = sorted(orders, key=self._sizes.__getitem__, reverse=True)
        answers = {name: self._start(name, orders[name], options) for name in ordered}
        built = {}
        with progress.bar("Compiling", len(answers), leave=False, delay=30) as bar:
            for name in orders:
                try:
                    built[name] = self._result(self._loaded[name][0], answers[name])
                except BuildError as error:
                    if failures is None:
                        raise
                    failures[name] = str(error)
                bar.update()
        return built

    def _start(self, name: str, order: _Order, options: Sequence[Option]) -> _Answer:
        module, paths = self._loaded[name]
        module = compilation.with_options(module, options)
        if not order.reusable:
            return self._submit(module, paths, order)
        # Over the channel, the heuristic is also asked about calls that a policy never sees.
        alike = self._collector.executor.plugin and not self._problem.vocabulary
        with self._lock:
            recent = self._recent[name]
            for each in recent:
                is_comparable = alike or (each.order.table is None) == (order.table is None)
                if each.arguments == module.arguments and is_comparable and each.serves(order):
                    recent.remove(each)
                    break
            else:
                each = _Recent(module.arguments, order, self._submit(module, paths, order))
            recent[:] = [each, *recent[: _REMEMBERED - 1]]
        return each.answer

    def _link(self, built: dict[str, Compiled], order: _Order, options: Sequence[Option]) -> Build:
        with contextlib.ExitStack() as staged:
            started = []
            for corpus, names in zip(self.corpora, self._names, strict=True):
                own = {name: built[at].object for name, at in names.items() if at in built}
                modules = {at: built[at] for at in names.values() if at in built}
                if not corpus.link:
                    return Build(built, (self._stand_in(corpus, own, modules),))
                module, paths = staged.enter_context(staged_link(corpus, own))
                module = compilation.with_options(module, options)
                started.append((module, modules, self._submit(module, paths, order)))
            for *_, answer in started:  # One may fail, but all read their files until they end.
                answer.exception()
        targets, seconds = [], 0.0
        for module, modules, answer in started:
            assert module.link
            linked = self._result(module, answer)
            seconds += linked.seconds
            stages = {**modules, LINK: linked} if module.link.lto else modules
            made = Image(linked.object, module.link.arguments)
            targets.append(Linked(module.program, made, stages, self._collector.toolchain))
        self._link_seconds = max(seconds, 0.9 * self._link_seconds)
        return Build(built, tuple(targets))

    def _stand_in(
        self, corpus: Corpus, objects: Mapping[str, bytes], modules: Mapping[str, Compiled]
    ) -> Linked:
        toolchain = self._collector.toolchain
        try:
            return Linked(corpus.name, image.stand_in(toolchain, objects), modules, toolchain)
        except ToolError as error:
            raise BuildError(f"The link of {corpus.name} failed: {error.cause}") from None

    def _submit(self, module: Module, paths: Mapping[str, Path], order: _Order) -> _Answer:
        work = Trial(
            module=module,
            policy=order.policy,
            problem=self._problem,
            timeout=self._collector.timeout,
            record=order.record and not self._counts,
            explain=order.explain,
            frames=self._frames,
            counts=self._counts,
        )
        answer = self._collector.executor.submit(trial.run, work, paths)
        answer.add_done_callback(self._count)
        return answer

    def _count(self, answer: _Answer) -> None:
        if not answer.cancelled() and not answer.exception():
            self.cpu_seconds += answer.result()[1]

    def _result(self, module: Module, answer: _Answer) -> Compiled:
        try:
            result, _ = answer.result()
        except WorkerLost as error:
            result = str(error)
        if isinstance(result, str):
            raise BuildError(f"{module.program}/{module.name} failed: {result}")
        return result
