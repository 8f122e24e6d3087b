"""Compiling the modules on the executor's workers, and none again that would come out the same."""

import collections
import dataclasses
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from compiler_rl import progress
from compiler_rl.collect.collector import check_most_succeeded
from compiler_rl.collect.executor import Executor, WorkerLost
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.credit.program import table_of
from compiler_rl.errors import InputError
from compiler_rl.llvm.options import Option
from compiler_rl.policy import decisions, objectives
from compiler_rl.policy.decisions import Exemption, Recipes
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.table import Table
from compiler_rl.problems.inlining import compilation
from compiler_rl.search import trial
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.settings import Protection, Settings
from compiler_rl.search.snapshots import Snapshots
from compiler_rl.search.trial import Compiled, Trial

_REMEMBERED = 3  # Compiles per module, so that undoing an experiment costs none.

_Answer = Future[tuple[Compiled | str, float]]


class Order(NamedTuple):
    """How to make one module."""

    policy: Policy | None = None
    table: Table | None = None  # None if the heuristic decides.
    recipes: Recipes = decisions.NO_RECIPES
    explain: bool = False
    record: bool = True
    reusable: bool = True
    protection: Protection = Protection()
    guess: bool = False  # Whether the network decides where the table does not.
    exemption: Exemption = Exemption()
    from_snapshot: bool = False  # Then it has parts, but no sites.


class _Recent(NamedTuple):
    arguments: tuple[str, ...]
    order: Order
    answer: _Answer

    def serves(self, wanted: Order) -> bool:
        own = self.order
        if (own.exemption, own.from_snapshot) != (wanted.exemption, wanted.from_snapshot):
            return False
        if wanted.explain > own.explain or (wanted.table is None and own.table is not None):
            return False
        # A listing is of the departures from whoever decides where the table does not.
        if own.protection != wanted.protection or (wanted.explain and own.guess != wanted.guess):
            return False
        if (wanted.table, wanted.recipes) == (own.table, own.recipes):
            return True
        done = self.answer.done() and not self.answer.exception() and self.answer.result()[0]
        return (
            isinstance(done, Compiled)
            and (wanted.table == own.table or wanted.table == table_of(done.sites))
            and all(wanted.recipes.get(name) == own.recipes.get(name) for name in done.emits)
        )


class Workers:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        executor: Executor,
        settings: Settings,
        protection: Protection,
    ) -> None:
        """Compiles every module once, and leaves out those that plain clang fails on."""
        self._first, self._executor, self._settings = corpora[0], executor, settings
        self._is_for_speed = settings.objective == objectives.SPEED
        self._lock = threading.Lock()
        self._recent = collections.defaultdict[str, list[_Recent]](list)
        self.cpu_seconds = 0.0
        self._snapshots = Snapshots()
        self._left_out: dict[str, str] = {}
        self._loaded: dict[str, tuple[Module, dict[str, Path]]] = {}
        self._sizes: dict[str, int] = {}
        self.names = [self._load(corpus) for corpus in corpora]  # For each corpus; see `_load`.
        attempts = len(self._loaded) + len(self._left_out)
        built = self.compile(
            dict.fromkeys(self._loaded, Order(protection=protection)), (), self._left_out
        )
        check_most_succeeded(corpora[0].name, attempts, list(self._left_out.values()))
        for cause in self._left_out.values():
            progress.say(f"Left out: {cause}")
        self.modules = {name: self._loaded[name][0] for name in built}
        times = [each.seconds for each in built.values()]
        # About the wall time of compiling them all.
        self.compile_seconds = max(sum(times) / max(executor.workers, 1), *times)
        self.largest_share = max(self._sizes.values()) / max(sum(self._sizes.values()), 1)

    def _load(self, corpus: Corpus) -> dict[str, str]:
        """Returns what its modules are called here, where a shared one has one name."""
        shared = {module.content: name for name, (module, _) in self._loaded.items()}
        names = {}
        for name in corpus.modules:
            if name == LINK:
                continue
            own = name if corpus is self._first else f"{corpus.name}/{name}"
            try:
                module, paths = corpus.load(name)
            except InputError as error:
                self._left_out[own] = str(error)
                continue
            names[name] = shared.get(module.content, own)
            self._loaded.setdefault(names[name], (module, paths))
            self._sizes[names[name]] = corpus.bitcode_bytes(name)
        return names

    def compile(
        self,
        orders: Mapping[str, Order],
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
                    built[name] = self.result(self._loaded[name][0], answers[name])
                except BuildError as error:
                    if failures is None:
                        raise
                    failures[name] = str(error)
                bar.update()
        return built

    def _start(self, name: str, order: Order, options: Sequence[Option]) -> _Answer:
        module, paths = self._loaded[name]
        module = compilation.with_options(module, options)
        if not order.reusable:
            return self.submit(module, paths, order)
        # Over the channel, the heuristic is also asked about calls that a policy never sees.
        alike = self._executor.plugin and not self._settings.rules.vocabulary
        with self._lock:
            recent = self._recent[name]
            for each in recent:
                is_comparable = alike or (each.order.table is None) == (order.table is None)
                if each.arguments == module.arguments and is_comparable and each.serves(order):
                    recent.remove(each)
                    break
            else:
                each = _Recent(module.arguments, order, self.submit(module, paths, order))
            recent[:] = [each, *recent[: _REMEMBERED - 1]]
        return each.answer

    def submit(self, module: Module, paths: Mapping[str, Path], order: Order) -> _Answer:
        # A link's content has its inputs, and its policy has the merges.
        name, merges = (module.program, module.name), getattr(order.policy, "merges", None)
        inputs = (module.content, order.table, merges, order.protection, order.guess)
        digests, files = self._snapshots.find(name, inputs) if order.from_snapshot else (None, {})
        work = Trial(
            module=module,
            policy=order.policy,
            rules=self._settings.rules,
            protection=order.protection,
            timeout=self._settings.timeout,
            record=order.record and not self._is_for_speed,
            explain=order.explain,
            frames=self._settings.demands.max_frame_growth is not None,
            counts=self._is_for_speed,
            snapshots=digests,
        )
        answer: _Answer = Future()

        def take(done: _Answer) -> None:
            try:
                result, seconds = done.result()
                self.cpu_seconds += seconds
                if isinstance(result, Compiled) and result.snapshots:
                    self._snapshots.keep(name, inputs, result.snapshots)
                    result = dataclasses.replace(result, snapshots={})
            except BaseException as error:  # Raised again in the thread that asks for the result.
                answer.set_exception(error)
            else:
                answer.set_result((result, seconds))

        self._executor.submit(trial.run, work, {**paths, **files}).add_done_callback(take)
        return answer

    def result(self, module: Module, answer: _Answer) -> Compiled:
        try:
            result, _ = answer.result()
        except WorkerLost as error:
            result = str(error)
        if isinstance(result, str):
            raise BuildError(f"{module.program}/{module.name} failed: {result}")
        return result
