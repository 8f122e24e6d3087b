"""Building all targets on the collector's workers. Several builds can run at once."""

import collections
import contextlib
import functools
import glob
import threading
from collections.abc import Mapping, Sequence, Set
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple, cast

from compiler_rl import progress
from compiler_rl.advisors import route
from compiler_rl.advisors.channel import guard
from compiler_rl.binary.size.image import Image
from compiler_rl.collect.collector import check_most_succeeded, staged_link
from compiler_rl.collect.executor import Executor, WorkerLost
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.credit.program import table_of
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy import decisions, objectives
from compiler_rl.policy.decisions import Decisions, Recipes
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy, Table, TablePolicy
from compiler_rl.problems.inlining import compilation, image
from compiler_rl.search import protection, trial
from compiler_rl.search.build import Build, Linked
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError, Lanes
from compiler_rl.search.settings import Protection, Settings
from compiler_rl.search.trial import Compiled, Trial

_REMEMBERED = 3  # Compiles per module, so that undoing an experiment costs none.
_BITCODE = b"BC\xc0\xde"

_Answer = Future[tuple[Compiled | str, float]]


class _Order(NamedTuple):
    """How to make one module."""

    policy: Policy | None = None
    table: Table | None = None  # None if the heuristic decides.
    recipes: Recipes = decisions.NO_RECIPES
    explain: bool = False
    record: bool = True
    reusable: bool = True
    protection: Protection = Protection()
    guess: bool = False  # Whether the network decides where the table does not.


class _Recent(NamedTuple):
    arguments: tuple[str, ...]
    order: _Order
    answer: _Answer

    def serves(self, wanted: _Order) -> bool:
        own = self.order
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


class Builder:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        executor: Executor,
        network: PortablePolicy | None,
        settings: Settings,
    ) -> None:
        """Leaves out the modules that plain clang fails on."""
        self.corpora, self.toolchain, self._executor = corpora, executor.toolchain, executor
        self._network, self._settings = network, settings
        self._is_for_speed = settings.objective == objectives.SPEED
        self.is_lto = any(corpus.link and corpus.link.lto for corpus in corpora)
        vocabulary = settings.rules.vocabulary
        metadata = {
            **(network.metadata if network else {}),
            **(vocabulary.as_metadata() if vocabulary else {}),
        }
        self.uses_plugin = bool(executor.plugin and not route.needs_channel(metadata))
        # What a result leaves its unlisted calls to. Only the plugin can ask the heuristic.
        is_distributed = any(each.description.get("has_thinlto") for each in corpora)
        self.fallback = None if self.uses_plugin and not is_distributed else network
        self.protection = Protection(guarded=settings.rules.exclude)
        self.protected_callee: str | None = None  # One of those whose calls the guard answers.
        self._lock = threading.Lock()
        self._recent = collections.defaultdict[str, list[_Recent]](list)
        self.cpu_seconds = 0.0  # Of the workers.
        self._left_out: dict[str, str] = {}
        self._loaded: dict[str, tuple[Module, dict[str, Path]]] = {}
        self._sizes: dict[str, int] = {}
        self.names = [self._load(corpus) for corpus in corpora]  # For each corpus; see `_load`.
        attempts = len(self._loaded) + len(self._left_out)
        built = self._compile(
            dict.fromkeys(self._loaded, _Order(protection=self.protection)), (), self._left_out
        )
        check_most_succeeded(corpora[0].name, attempts, list(self._left_out.values()))
        for cause in self._left_out.values():
            progress.say(f"Left out: {cause}")
        self.modules = {name: self._loaded[name][0] for name in built}
        self._compile_seconds = [each.seconds for each in built.values()]
        self._link_seconds = 0.0

    def seconds(self, *, compiling: bool) -> float:
        """About the wall time of a build, which compiles either every module or none."""
        shared = sum(self._compile_seconds) / max(self._executor.workers, 1)
        return self._link_seconds + compiling * max(shared, *self._compile_seconds)

    def is_advised(self, module: Module) -> bool:
        return compilation.is_advised(module, objectives.levels(self._settings.objective))

    def modules_of(self, names: Mapping[str, str]) -> list[Module]:
        """Those of one corpus, given its element of `names`."""
        return [self.modules[name] for name in names.values() if name in self.modules]

    @property
    def links_speed_code(self) -> bool:
        """Whether an LTO link has bitcode that is not known to be built for size."""
        for_speed = (each for each in self.modules.values() if not self.is_advised(each))
        return any(cc1.emits_bitcode(each.arguments) for each in for_speed) or any(
            map(_has_foreign_bitcode, self.corpora)
        )

    def plain(self, lanes: Lanes) -> Build:
        """The plain build. From now on, every build protects what its links give a meaning to."""
        jobs = [functools.partial(self.by_heuristic, (), record=each) for each in (False, True)]
        built = lanes.run(*jobs[: 1 + (self.is_lto and not self._is_for_speed)])
        plain, recorded = built[0], built[-1]
        if isinstance(plain, BuildError) or isinstance(recorded, BuildError):
            raise plain if isinstance(plain, BuildError) else cast(BuildError, recorded)
        modules = [
            {name: plain.compiles[own] for name, own in names.items() if own in plain.compiles}
            for names in self.names
        ]
        found = protection.of(self.corpora, plain.targets, modules, self.toolchain)
        self.protection = found._replace(guarded=(*self.protection.guarded, *found.guarded))
        stages = (each for target in recorded.targets for each in target.modules.values())
        self.protected_callee = min(
            (name for each in stages for name in each.protected), default=None
        )
        return plain

    def protection_for(self, choices: Choices) -> Protection:
        more = map(glob.escape, sorted(choices.placed))
        return self.protection._replace(placed=(*self.protection.placed, *more))

    def spared(self, choices: Choices, build: Build) -> set[str]:
        """The functions of `build` that are protected, and so get no recipe."""
        patterns = [each for group in self.protection_for(choices) for each in group]
        names = {name for each in build.targets for name in each.image.file.function_names()}
        demangler = functools.partial(self.toolchain.tool, "llvm-cxxfilt")
        return set(map(source_name, guard.matching(names, patterns, demangler)))

    def by_heuristic(self, options: Sequence[Option], *, record: bool = False) -> Build:
        """The build that `options` give without a policy. With `record`, the link's sites too."""
        order = _Order(protection=self.protection)
        built = self._compile(dict.fromkeys(self.modules, order), options)
        return self._link(built, order._replace(record=record), options)

    def build(
        self,
        choices: Choices,
        *,
        declined: Set[str] = frozenset(),
        explain: bool = False,
        guess: bool = False,
    ) -> Build:
        """With `explain`, it has listings. With `guess`, the network decides what tables lack."""
        options, tables, recipes = choices.options, choices.tables, choices.recipes
        protected, guess = self.protection_for(choices), guess or bool(self.fallback)
        if self._is_for_speed:
            whole = NamedPolicy(Decisions({"objective": objectives.SPEED}, recipes=recipes), None)
            same = _Order(whole, recipes=recipes, record=False)
            return self._link(self._compile(dict.fromkeys(self.modules, same), ()), same, ())
        if tables is None and not (explain or recipes):
            return self.by_heuristic(options)
        if tables is None:
            tables = self.by_heuristic(options, record=True).tables() if self.fallback else {}

        def order(name: str) -> _Order:
            is_early = name != LINK and cc1.emits_bitcode(self.modules[name].arguments)
            policy = TablePolicy(
                network=self._network if guess else None,
                table=tables.get(name, {}),
                declined=declined if name == LINK else frozenset(),  # It meets others' calls.
                recipes={} if is_early else recipes,
            )
            # Bitcode is seldom compiled again, so it had better be ready for storing.
            return _Order(
                policy,
                policy.table,
                policy.recipes,
                explain or is_early,
                protection=protected,
                guess=guess and bool(self._network),
            )

        built = self._compile({name: order(name) for name in self.modules}, options)
        return self._link(built, order(LINK), options)

    def by_policy(self, policy: Policy, options: Sequence[Option], *, explain: bool) -> Build:
        """The build that the launcher makes with `policy`."""
        order = _Order(policy, explain=explain, reusable=False, protection=self.protection)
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
                self._left_out[own] = str(error)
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
        alike = self._executor.plugin and not self._settings.rules.vocabulary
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
            for corpus, names in zip(self.corpora, self.names, strict=True):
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
            targets.append(Linked(module.program, made, stages, module.link.is_users))
        self._link_seconds = max(seconds, 0.9 * self._link_seconds)
        return Build(built, tuple(targets))

    def _stand_in(
        self, corpus: Corpus, objects: Mapping[str, bytes], modules: Mapping[str, Compiled]
    ) -> Linked:
        toolchain = self.toolchain
        try:
            return Linked(corpus.name, image.stand_in(toolchain, objects), modules, False)
        except ToolError as error:
            raise BuildError(f"The link of {corpus.name} failed: {error.cause}") from None

    def _submit(self, module: Module, paths: Mapping[str, Path], order: _Order) -> _Answer:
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
        )
        answer = self._executor.submit(trial.run, work, paths)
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


def _has_foreign_bitcode(corpus: Corpus) -> bool:
    """Whether the link reads bitcode that is no module's, by itself or as an archive's member."""
    if not (corpus.link and corpus.link.lto):
        return False
    paths = corpus.load(LINK)[1]
    contents = (paths[each.digest].read_bytes() for each in corpus.link.inputs if not each.module)
    return any(each.startswith(_BITCODE) or b"`\n" + _BITCODE in each for each in contents)
