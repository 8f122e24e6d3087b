"""Building all targets with what the levers have chosen. Several builds can run at once."""

import contextlib
import functools
import glob
from collections.abc import Mapping, Sequence, Set
from typing import cast

from compiler_rl.advisors import route
from compiler_rl.advisors.channel import guard
from compiler_rl.advisors.plugin.steps import OLDEST_FOR_RECIPES
from compiler_rl.binary.size.image import Image
from compiler_rl.collect.collector import staged_link
from compiler_rl.collect.executor import Executor
from compiler_rl.corpus.corpus import LINK, Corpus, Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy import objectives
from compiler_rl.policy.decisions import Decisions, Exemption
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import NamedPolicy, TablePolicy
from compiler_rl.problems.inlining import compilation, image
from compiler_rl.search import kept, protection
from compiler_rl.search.build import Build, Linked
from compiler_rl.search.choices import Choices
from compiler_rl.search.lanes import BuildError, Lanes
from compiler_rl.search.settings import Protection, Settings
from compiler_rl.search.trial import Compiled
from compiler_rl.search.workers import Order, Workers

_BITCODE = b"BC\xc0\xde"


class Builder:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        executor: Executor,
        network: PortablePolicy | None,
        settings: Settings,
    ) -> None:
        self.corpora, self.toolchain = corpora, executor.toolchain
        self._network, self._settings = network, settings
        self._is_for_speed = settings.objective == objectives.SPEED
        self.is_lto = any(corpus.link and corpus.link.lto for corpus in corpora)
        vocabulary = settings.rules.vocabulary
        metadata = {
            **(network.metadata if network else {}),
            **(vocabulary.as_metadata() if vocabulary else {}),
        }
        self.uses_plugin = bool(executor.plugin and not route.needs_channel(metadata))
        self.has_recipes = self.uses_plugin and self.toolchain.major >= OLDEST_FOR_RECIPES
        # What a result leaves its unlisted calls to. Only the plugin can ask the heuristic.
        can_ask = self.uses_plugin and all(each.can_load_plugin for each in corpora)
        self.fallback = None if can_ask else network
        self.can_exempt = self.has_recipes and not self.fallback  # A function, from the options.
        self.protection = Protection(guarded=settings.rules.exclude)
        self.kept = frozenset[str]()  # The functions whose code must stay the plain build's.
        self.protected_callee: str | None = None  # One of those whose calls the guard answers.
        self._workers = workers = Workers(corpora, executor, settings, self.protection)
        self.modules, self.names = workers.modules, workers.names
        self._link_seconds = 0.0
        # An LTO link keeps one worker busy. Other builds last as long as their largest module.
        share = 1 if self.is_lto else workers.largest_share
        self.builds_at_once = max(round(executor.workers * share), 1)

    def seconds(self, *, compiling: bool) -> float:
        """About the wall time of a build, which compiles either every module or none."""
        return self._link_seconds + compiling * self._workers.compile_seconds

    @property
    def cpu_seconds(self) -> float:
        return self._workers.cpu_seconds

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
        job = functools.partial(self.by_heuristic, Choices())
        jobs = [functools.partial(job, record=each) for each in (False, True)]
        built = lanes.run(*jobs[: 1 + (self.is_lto and not self._is_for_speed)])
        plain, recorded = built[0], built[-1]
        if isinstance(plain, BuildError) or isinstance(recorded, BuildError):
            raise plain if isinstance(plain, BuildError) else cast(BuildError, recorded)
        modules = [
            {name: plain.compiles[own] for name, own in names.items() if own in plain.compiles}
            for names in self.names
        ]
        found = protection.of(self.corpora, plain.targets, modules, self.toolchain)
        if patterns := self._settings.demands.keep:
            self.kept = kept.functions(patterns, recorded, self._settings.sources, self.toolchain)
        self.protection = Protection(
            (*self.protection.guarded, *found.guarded),
            tuple(sorted({*found.placed, *map(glob.escape, self.kept)})),
        )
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

    def by_heuristic(self, choices: Choices, *, record: bool = False) -> Build:
        """Without the tables and recipes of `choices`. With `record`, it has the link's sites."""
        choices = choices._replace(tables={}, recipes={})

        def order(name: str) -> Order:
            own = self._order(name, choices, guess=False)
            if cast(TablePolicy, own.policy).merges or own.exemption.exempt:
                return own
            return Order(protection=self.protection)

        built = self._workers.compile({name: order(name) for name in self.modules}, choices.options)
        return self._link(built, order(LINK)._replace(record=record), choices.options)

    def build(
        self,
        choices: Choices,
        *,
        declined: Set[str] = frozenset(),
        explain: bool = False,
        guess: bool = False,
        from_snapshot: bool = False,
    ) -> Build:
        """With `explain`, it has listings. With `guess`, the network decides what tables lack.

        With `from_snapshot` it has no sites, and the optimiser only runs if more than the recipes
        differ from the last such build's.
        """
        options, recipes = choices.options, choices.recipes
        if self._is_for_speed:
            whole = NamedPolicy(Decisions({"objective": objectives.SPEED}, recipes=recipes), None)
            same = Order(whole, recipes=recipes, record=False)
            return self._link(
                self._workers.compile(dict.fromkeys(self.modules, same), ()), same, ()
            )
        if choices.tables is None:
            if not (explain or recipes or from_snapshot):
                return self.by_heuristic(choices, record=bool(choices.merges))
            tables = self.by_heuristic(choices, record=True).tables() if self.fallback else {}
            choices = choices._replace(tables=tables)

        def order(name: str) -> Order:
            own = self._order(name, choices, guess or bool(self.fallback), declined)
            if not self._makes_code(name):  # Seldom compiled again, so better ready for storing.
                return own._replace(explain=True)
            return own._replace(explain=explain, from_snapshot=from_snapshot and not self.fallback)

        built = self._workers.compile({name: order(name) for name in self.modules}, options)
        return self._link(built, order(LINK), options)

    def _makes_code(self, name: str) -> bool:
        return name == LINK or not cc1.emits_bitcode(self.modules[name].arguments)

    def _order(
        self, name: str, choices: Choices, guess: bool, declined: Set[str] = frozenset()
    ) -> Order:
        if not self._makes_code(name):
            choices = choices._replace(recipes={}, exemption=Exemption())
        policy = TablePolicy(
            network=self._network if guess else None,
            table=(choices.tables or {}).get(name, {}),
            declined=declined if name == LINK else frozenset(),  # It meets others' calls.
            merges=choices.merges if name == LINK else {},
            recipes=choices.recipes,
            exemption=choices.exemption,
        )
        return Order(
            policy,
            policy.table,
            policy.recipes,
            protection=self.protection_for(choices),
            guess=guess and bool(self._network),
            exemption=choices.exemption,
        )

    def by_policy(self, policy: Policy, options: Sequence[Option], *, explain: bool) -> Build:
        """The build that the launcher makes with `policy`."""
        order = Order(policy, explain=explain, reusable=False, protection=self.protection)
        return self._link(
            self._workers.compile(dict.fromkeys(self.modules, order), options), order, options
        )

    def _link(self, built: dict[str, Compiled], order: Order, options: Sequence[Option]) -> Build:
        with contextlib.ExitStack() as staged:
            started = []
            for corpus, names in zip(self.corpora, self.names, strict=True):
                own = {name: built[at].object for name, at in names.items() if at in built}
                modules = {at: built[at] for at in names.values() if at in built}
                if not corpus.link:
                    return Build(built, (self._stand_in(corpus, own, modules),))
                module, paths = staged.enter_context(staged_link(corpus, own))
                module = compilation.with_options(module, options)
                started.append((module, modules, self._workers.submit(module, paths, order)))
            for *_, answer in started:  # One may fail, but all read their files until they end.
                answer.exception()
        targets, seconds = [], 0.0
        for module, modules, answer in started:
            assert module.link
            linked = self._workers.result(module, answer)
            seconds += linked.seconds
            stages = {**modules, LINK: linked} if module.link.lto else modules
            made = Image(linked.object, module.link.arguments)
            targets.append(Linked(module.program, made, stages, module.link.is_users))
        self._link_seconds = max(seconds, 0.9 * self._link_seconds)
        return Build(built, tuple(targets))

    def _stand_in(
        self, corpus: Corpus, objects: Mapping[str, bytes], modules: Mapping[str, Compiled]
    ) -> Linked:
        try:
            return Linked(corpus.name, image.stand_in(self.toolchain, objects), modules, False)
        except ToolError as error:
            raise BuildError(f"The link of {corpus.name} failed: {error.cause}") from None


def _has_foreign_bitcode(corpus: Corpus) -> bool:
    """Whether the link reads bitcode that is no module's, by itself or as an archive's member."""
    if not (corpus.link and corpus.link.lto):
        return False
    paths = corpus.load(LINK)[1]
    contents = (paths[each.digest].read_bytes() for each in corpus.link.inputs if not each.module)
    return any(each.startswith(_BITCODE) or b"`\n" + _BITCODE in each for each in contents)
