"""A run of `tune`: whole-build options, inlining decisions and recipes, within one budget."""

import dataclasses
import itertools
import signal
import statistics
import time
from collections.abc import Sequence

from compiler_rl import progress
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.task import derive_seed
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.inlining import compilation
from compiler_rl.search import candidates, experiments, recipes
from compiler_rl.search.budget import Budget
from compiler_rl.search.builder import Builder, BuildError
from compiler_rl.search.demands import Demands
from compiler_rl.search.folder import Folder
from compiler_rl.search.lanes import Lanes
from compiler_rl.search.option_search import OptionSearch
from compiler_rl.search.search import Search
from compiler_rl.search.state import DECISIONS, OPTIONS, RECIPES, Point
from compiler_rl.search.store import Findings, Offer, Store

# Of the time that is left when their turn comes.
_OPTIONS_SHARE, _DECISIONS_SHARE = 0.35, 0.5
_CHECK_EVERY = 32  # Iterations.
_LAST_BUILDS = 2.5  # One more iteration, the last check, and the planning around them.
_ROOMY = 15  # With time for this many whole builds, one can be spent on a check at the start.
_LEAST_RECIPE_BUILDS = 10  # With time for fewer, decisions get all of it.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    deadline: float | None = None  # On the monotonic clock.
    iterations: int | None = None  # In this run: of decisions, and as many of recipes.
    options: bool = True  # Whether whole-build options are searched and used.
    linker_options: bool = True  # Whether those of lld are among them.
    allocation: bool = True  # Whether recipes are, where the toolchain allows.
    demands: Demands = Demands()  # noqa: RUF009
    seed: int = 0
    outputs: Sequence[str] = ()  # Each target's file, if the result is to leave all others alone.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    default_bytes: int  # Sizes are flash: text plus data.
    tuned_bytes: int
    iterations: int  # These two count earlier runs in the same folder too.
    cpu_seconds: float
    options: tuple[Option, ...] = ()
    options_bytes: int | None = None  # With the options alone, if that was measured.
    inlining_bytes: int | None = None  # Without recipes, if there are any.
    # If the time was up before the first iteration, the seconds that the start and the end took.
    seconds_short: float | None = None


def tune(
    corpora: Sequence[Corpus],
    network: PortablePolicy | None,
    folder: Folder,
    collector: Collector,
    settings: Settings,
) -> Result:
    """Searches until the budget is spent. The first Ctrl-C still stores what has been found."""
    budget = Budget(settings.deadline)
    with budget.shown():
        if network and network.models:
            network = _smallest_model(corpora, network, collector)
        run = _Run(corpora, network, folder, collector, settings, budget)
        try:
            run.search_options()
            run.search_decisions()
            run.settle()
            run.search_recipes()
        except KeyboardInterrupt as interrupt:
            if interrupt.args in ((), (signal.SIGINT,)):
                progress.say("Checking and storing what has been found. Ctrl-C again skips that.")
                run.abandon()
                run.finish()
            raise
        return run.finish()


def _smallest_model(
    corpora: Sequence[Corpus], network: PortablePolicy, collector: Collector
) -> PortablePolicy:
    gains = {}
    for name in network.models:
        scores = [collector.problem.evaluate(c, network.select(name), collector) for c in corpora]
        gains[name] = statistics.fmean(score.gain for score in scores)
    best = max(gains, key=gains.__getitem__)
    listed = ", ".join(f"{name} saves {gain:z.2%}" for name, gain in gains.items())
    progress.say(f"Starting from the policy's model {best}: {listed}.")
    return network.select(best)


class _Run:
    def __init__(
        self,
        corpora: Sequence[Corpus],
        network: PortablePolicy | None,
        folder: Folder,
        collector: Collector,
        settings: Settings,
        budget: Budget,
    ) -> None:
        self._folder, self._settings, self._budget = folder, settings, budget
        self._state = state = folder.load_state()
        self._stored = folder.load_policy()
        self._check_folder(corpora)
        self._earlier_seconds = state.cpu_seconds - time.process_time()
        self._iterations_before = state.iterations
        demands = settings.demands
        self._builder = builder = Builder(
            corpora, collector, network, frames=demands.max_frame_growth is not None
        )
        for cause in builder.left_out.values():
            progress.say(f"Left out: {cause}")
        self._lanes = Lanes.for_builds(collector.executor.workers, is_lto=builder.is_lto)
        advised = list(filter(compilation.is_advised, builder.modules.values()))
        usable = []
        if settings.options and advised:
            links = [corpus.link for corpus in corpora if corpus.link]
            usable = candidates.usable(advised, links, collector.toolchain)
        if not settings.linker_options:
            usable = [each for each in usable if each.option.stage != options.LINKER]
        self._options = OptionSearch(
            builder, self._lanes, state, usable, builder.exclude, demands.flaw
        )
        self._default = self._options.begin()
        self._store = Store(
            network, folder, collector, builder, self._default, demands, settings.outputs
        )
        self._may_allocate = settings.allocation and self._store.uses_plugin
        self._may_allocate &= collector.toolchain.major >= recipes.OLDEST_LLVM
        if settings.allocation and not self._may_allocate:
            progress.say(
                "Skipping register allocation, which needs the plugin and LLVM "
                f"{recipes.OLDEST_LLVM} or newer."
            )
        self._search: Search | None = None
        self._recipes: recipes.RecipeSearch | None = None
        self._sound: Offer | None = None  # The smallest of this run that has no recipes.
        self._is_exhausted = self._is_settled = False

    def search_options(self) -> None:
        if self._settings.iterations == 0:
            return
        budget, size = self._budget.part(_OPTIONS_SHARE), self._default.flash_bytes
        while True:
            if self._options.bytes < size:
                size = self._options.bytes
                saved = 1 - size / self._default.flash_bytes
                self._say(f"{size:,} bytes of flash with options alone, {saved:z.2%} smaller")
                self._plot(OPTIONS, size)
            if not self._options.step(budget.seconds_left()):
                return
            self._save()

    def search_decisions(self) -> None:
        state, settings, lanes = self._state, self._settings, self._lanes
        search = self._begin()
        is_roomy = self._budget.seconds_left() > _ROOMY * self._builder.seconds(compiling=True)
        if not self._store.best and (is_roomy or settings.demands.check_command):
            self._check(self._found())
        builds = self._budget.seconds_left() / max(search.seconds, 1e-3) * lanes.count
        shares = self._may_allocate and builds * (1 - _DECISIONS_SHARE) > _LEAST_RECIPE_BUILDS
        budget = self._budget.part(_DECISIONS_SHARE if shares else 1)
        last = None if settings.iterations is None else state.iterations + settings.iterations
        while state.iterations != last:
            lanes.make_room()
            self._plot(DECISIONS, self._options.bytes - search.saving)
            if budget.seconds_left() < (1 if shares else _LAST_BUILDS) * search.seconds:
                return
            if search.start(budget.seconds_left()):
                self._save()
                if state.iterations % _CHECK_EVERY == 0:
                    lanes.make_room()
                    lanes.start(self._store.building(self._found()), self._consider)
            elif lanes:
                lanes.finish_one()
            else:
                progress.say("There is no inlining decision left to try.")
                self._is_exhausted = True
                return

    def settle(self) -> None:
        """Checks the decisions. Where they lose or fail, the heuristic's take their place."""
        self._lanes.finish_all()
        found = self._found()
        self._check(found)
        alone = self._options.bytes_with(self._state.options) or self._default.flash_bytes
        if not self._sound or alone < self._sound.build.flash_bytes:
            if self._sound:
                progress.say("The options alone do better than with the decisions found so far.")
            offer = self._check(self._found()._replace(tables=found.default_tables))
            if not self._store.best and isinstance(offer, Offer) and offer.failure:
                raise Error(f"Even the default's decisions do not pass the check: {offer.failure}")
        self._is_settled = True

    def search_recipes(self) -> None:
        state, lanes, builder, sound = self._state, self._lanes, self._builder, self._sound
        seconds = _LAST_BUILDS * builder.seconds(compiling=not builder.is_lto)
        has_time = self._settings.iterations != 0 and self._budget.seconds_left() > 1.5 * seconds
        if not (self._may_allocate and sound and (has_time or state.recipes)):
            return
        tables, chosen = sound.build.tables(), options.stored(sound.policy.metadata)
        search = recipes.RecipeSearch(
            lambda tried: builder.by_tables(tables, chosen, recipes=tried),
            recipes.sizes,
            lanes,
            with_passes=True,
            spared=candidates.protected(self._default, builder.exclude),
            too_deep=lambda build: self._settings.demands.too_deep(self._default, build),
        )
        search.begin(state.recipes)
        self._recipes, budget, rounds = search, self._budget.part(1), self._settings.iterations
        for number in itertools.count() if rounds is None else range(rounds):
            lanes.make_room()
            self._plot(RECIPES, sound.build.flash_bytes - search.saving)
            if budget.seconds_left() < seconds:
                return
            state.recipe_tries += 1
            seed = derive_seed(self._settings.seed, state.recipe_tries)
            search.start(seed, max(budget.share_used(), number / rounds if rounds else 0))
            self._save()

    def abandon(self) -> None:
        self._lanes.abandon()
        if self._store.check:
            self._store.check.stop()

    def finish(self) -> Result:
        if not self._is_settled:
            self.settle()
        self._lanes.finish_all()
        if self._recipes and self._recipes.recipes and self._sound:
            build, chosen = self._sound.build, options.stored(self._sound.policy.metadata)
            found = self._found()._replace(tables=build.tables(), options=chosen)
            milestones = {**found.milestones, "inlining_bytes": build.flash_bytes}
            found = found._replace(recipes=self._recipes.recipes, milestones=milestones)
            self._offer(found)
        if not (best := self._store.best):
            raise Error(
                "Even the default's decisions do not replay to the default's size. Check that "
                "the compiles give the same objects every time."
            )
        self._plot(RECIPES if "inlining_bytes" in best else DECISIONS, best["tuned_bytes"])
        self._save()
        state = self._state
        is_idle = state.iterations == self._iterations_before
        is_short = is_idle and not self._is_exhausted and self._settings.iterations != 0
        return Result(
            default_bytes=best["default_bytes"],
            tuned_bytes=best["tuned_bytes"],
            iterations=state.iterations,
            cpu_seconds=state.cpu_seconds,
            options=options.stored(best),
            options_bytes=best.get("options_bytes"),
            inlining_bytes=best.get("inlining_bytes"),
            seconds_short=time.monotonic() - self._budget.began if is_short else None,
        )

    def _check_folder(self, corpora: Sequence[Corpus]) -> None:
        """Takes up a result that came without its search, as from git."""
        state, stored, path = self._state, self._stored, self._folder.path
        known = state.tables.keys() - {LINK}
        if known and known.isdisjoint(corpora[0].modules):
            raise InputError(
                f"{path} holds the search of another program: {corpora[0].name} has none of its "
                "modules. Choose another --output_path."
            )
        if stored and stored.metadata.get("objective"):
            raise InputError(f"{path} holds a result for speed. Choose another --output_path.")
        if stored and not state.tables:
            state.options = options.stored(stored.metadata)
            state.recipes = dict(getattr(stored, "recipes", {}))
        has_options = state.options or (stored and options.stored(stored.metadata))
        for flag, is_lost in (
            ("options", has_options and not self._settings.options),
            ("allocation", getattr(stored, "recipes", None) and not self._settings.allocation),
        ):
            if is_lost:
                raise InputError(
                    f"{path} holds a result with {flag}, which --no{flag} would throw away. "
                    "Choose another --output_path."
                )

    def _begin(self) -> Search:
        if not self._search:
            state, demands, builder = self._state, self._settings.demands, self._builder
            if self._stored and not state.tables:
                state.tables = builder.by_policy(
                    self._stored, state.options, explain=False
                ).tables()
            self._search = Search(
                builder,
                self._lanes,
                experiments.options_for(state.options, demands),
                lambda plain: experiments.Experiments(plain, state.options, demands, self._default),
                state,
                self._settings.seed,
            )
        return self._search

    def _found(self) -> Findings:
        search, chosen = self._begin(), self._state.options
        return Findings(search.tables(), chosen, default_tables=search.default_tables())

    def _check(self, found: Findings) -> Offer | BuildError:
        """Stores `found` if it is the best yet, without the options that fail a test."""

        def passes(trying: tuple[Option, ...]) -> bool:
            offers.append(self._offer(found._replace(options=trying)))
            return isinstance(offers[-1], Offer) and not offers[-1].failure

        offers = list[Offer | BuildError]()
        sound: tuple[Option, ...] = ()
        if not passes(found.options) and found.options and passes(sound):
            for option in found.options:
                if passes((*sound, option)):
                    sound = (*sound, option)
                else:
                    progress.say(f"Dropping the option {option.name}.")
                    self._state.tried_options.add(option.name)
            self._state.options = sound
        return offers[-1]

    def _offer(self, found: Findings) -> Offer | BuildError:
        if alone := self._options.bytes_with(found.options):
            found = found._replace(milestones={**found.milestones, "options_bytes": alone})
        offers = list[Offer | BuildError]()
        self._lanes.start(self._store.building(found), offers.append)
        self._lanes.finish_all()
        self._consider(offers[0])
        return offers[0]

    def _consider(self, offer: Offer | BuildError) -> None:
        self._say(self._store.consider(offer))
        if isinstance(offer, Offer) and not offer.policy.recipes and not self._store.flaw(offer):
            self._sound = min(offer, self._sound or offer, key=lambda each: each.build.flash_bytes)

    def _cpu_seconds(self) -> float:
        return self._earlier_seconds + self._builder.cpu_seconds + time.process_time()

    def _plot(self, lever: str, size: float) -> None:
        saved = 1 - size / max(self._default.flash_bytes, 1)
        point, curve = (
            Point(round(self._cpu_seconds(), 1), lever, round(saved, 5)),
            self._state.curve,
        )
        if len(curve) > 1 and curve[-2].saved == curve[-1].saved == point.saved:
            curve.pop()  # A level stretch needs only its ends.
        curve.append(point)

    def _save(self) -> None:
        if self._search:
            self._state.tables = self._search.tables()
        if self._recipes:
            self._state.recipes = dict(self._recipes.recipes)
        self._state.cpu_seconds = self._cpu_seconds()
        self._folder.save_state(self._state)

    def _say(self, news: str) -> None:
        minutes = self._cpu_seconds() / 60
        progress.say(f"Iteration {self._state.iterations}, {minutes:.1f} CPU-minutes: {news}")
