"""A run of `tune`: whole-build options first, then inlining decisions, within one budget."""

import dataclasses
import math
import signal
import time
from collections.abc import Mapping

from compiler_rl import progress
from compiler_rl.collect.collector import Collector
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import options
from compiler_rl.llvm.options import Option
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import Table
from compiler_rl.problems.inlining import compilation
from compiler_rl.tune import candidates
from compiler_rl.tune.build import Builder, BuildError
from compiler_rl.tune.experiments import Experiments
from compiler_rl.tune.lanes import Lanes
from compiler_rl.tune.option_search import OptionSearch
from compiler_rl.tune.search import Search
from compiler_rl.tune.state import Folder
from compiler_rl.tune.store import Demands, Offer, Store

_MOST_LANES = 4  # More builds at once would mostly make one another's findings stale.
_OPTIONS_SHARE = 0.35  # Of the time that is left after the first build.
_CHECK_EVERY = 32  # Iterations.
_LAST_BUILDS = 2.5  # One more iteration, the last check, and the planning around them.
_ROOMY = 15  # With time for this many whole builds, one can be spent on a network's own decisions.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    deadline: float | None = None  # On the monotonic clock.
    iterations: int | None = None  # In this run.
    options: bool = True  # Whether whole-build options are searched and used.
    max_frame_growth: int | None = None
    check_command: str | None = None
    seed: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    default_bytes: int  # Sizes are flash: text plus data.
    tuned_bytes: int
    iterations: int  # These two count earlier runs in the same folder too.
    cpu_seconds: float
    options: tuple[Option, ...] = ()
    options_bytes: int | None = None  # With the options alone, if that was measured.
    # If the time was up before the first iteration, the seconds that the start and the end took.
    seconds_short: float | None = None


def tune(
    corpus: Corpus,
    network: PortablePolicy,
    folder: Folder,
    collector: Collector,
    settings: Settings,
) -> Result:
    """Searches until the budget is spent. The first Ctrl-C still stores what has been found."""
    run = _Run(corpus, network, folder, collector, settings)
    try:
        run.search_options()
        run.search_decisions()
    except KeyboardInterrupt as interrupt:
        if interrupt.args in ((), (signal.SIGINT,)):
            progress.say("Checking and storing what has been found. Ctrl-C again skips that.")
            run.abandon()
            run.finish()
        raise
    return run.finish()


class _Run:
    def __init__(
        self,
        corpus: Corpus,
        network: PortablePolicy,
        folder: Folder,
        collector: Collector,
        settings: Settings,
    ) -> None:
        self._began = time.monotonic()
        self._corpus, self._folder, self._settings = corpus, folder, settings
        self._state = state = folder.load_state()
        known = state.tables.keys() - {LINK}
        if known and known.isdisjoint(corpus.modules):
            raise InputError(
                f"{folder.path} holds the search of another program: {corpus.name} has none of "
                "its modules. Choose another --output_path."
            )
        stored = folder.load_policy()
        if not settings.options and (state.options or (stored and options.stored(stored.metadata))):
            raise InputError(
                f"{folder.path} holds a result with whole-build options, which --nooptions would "
                "throw away. Choose another --output_path."
            )
        self._earlier_seconds = state.cpu_seconds - time.process_time()
        self._iterations_before = state.iterations
        self._demands = demands = Demands(settings.max_frame_growth, settings.check_command)
        self._builder = builder = Builder(
            corpus, collector, network, frames=settings.max_frame_growth is not None
        )
        for cause in builder.left_out.values():
            progress.say(f"Left out: {cause}")
        self._lanes = Lanes(min(collector.executor.workers, _MOST_LANES) if builder.is_lto else 1)
        advised = list(filter(compilation.is_advised, builder.modules.values()))
        usable = []
        if settings.options and advised:
            usable = candidates.usable(advised, corpus.link, collector.toolchain)
        self._options = OptionSearch(
            builder, self._lanes, state, usable, builder.exclude, demands.frame_flaw
        )
        self._default = self._options.begin()
        self._store = Store(corpus, network, folder, collector, builder, self._default, demands)
        self._search: Search | None = None
        self._is_exhausted = False
        self._checked: int | None = None  # The iteration.

    def search_options(self) -> None:
        if self._settings.iterations == 0:
            return
        end = time.monotonic() + _OPTIONS_SHARE * self._seconds_left()
        size = self._default.flash_bytes
        while True:
            if self._options.bytes < size:
                size = self._options.bytes
                saved = 1 - size / self._default.flash_bytes
                self._say(f"{size:,} bytes of flash with options alone, {saved:z.2%} smaller")
            if not self._options.step(end - time.monotonic()):
                return
            self._save()

    def search_decisions(self) -> None:
        state, settings, lanes = self._state, self._settings, self._lanes
        search = self._begin()
        if not self._store.best and (self._is_roomy() or settings.check_command):
            self._check(search.tables())
        last = None if settings.iterations is None else state.iterations + settings.iterations
        while state.iterations != last:
            lanes.make_room()
            if self._seconds_left() < _LAST_BUILDS * search.seconds:
                return
            if search.start(self._seconds_left()):
                self._save()
                if state.iterations % _CHECK_EVERY == 0:
                    lanes.make_room()
                    self._start_check()
            elif lanes:
                lanes.finish_one()
            else:
                progress.say("There is nothing left to try.")
                self._is_exhausted = True
                return

    def abandon(self) -> None:
        self._lanes.abandon()
        if self._store.check:
            self._store.check.stop()
        self._checked = None

    def finish(self) -> Result:
        self._lanes.finish_all()
        search = self._begin()
        if self._checked != self._state.iterations:
            self._check(search.tables())
        alone = self._options.bytes_with(self._state.options)
        if alone and alone < self._store.best.get("tuned_bytes", self._default.flash_bytes):
            progress.say("The options alone do better than with the decisions found so far.")
            self._check(search.default_tables())
        if not self._store.best:
            tables = self._builder.by_heuristic((), record=True).tables()
            self._consider(offer := self._store.building(tables, ())())
            if offer.failure:
                raise Error(f"Even the default's decisions do not pass the check: {offer.failure}")
        if not (best := self._store.best):
            raise Error(
                f"Even the default's decisions do not replay to the default's size in "
                f"{self._corpus.name}. Check that its compiles give the same objects every time."
            )
        self._save()
        state, stored = self._state, options.stored(best)
        is_idle = state.iterations == self._iterations_before
        is_short = is_idle and not self._is_exhausted and self._settings.iterations != 0
        return Result(
            default_bytes=best["default_bytes"],
            tuned_bytes=best["tuned_bytes"],
            iterations=state.iterations,
            cpu_seconds=state.cpu_seconds,
            options=stored,
            options_bytes=self._options.bytes_with(stored),
            seconds_short=time.monotonic() - self._began if is_short else None,
        )

    def _begin(self) -> Search:
        if not self._search:
            growth = self._settings.max_frame_growth
            limits = None
            if growth is not None:
                limits = {name: size + growth for name, size in self._default.frames.items()}
            experiments = Experiments(self._state.options, limits)
            search = Search(
                self._builder, self._lanes, experiments, self._state, self._settings.seed
            )
            search.begin(try_network=not self._builder.is_lto or self._is_roomy())
            self._search = search
        return self._search

    def _start_check(self) -> None:
        assert self._search
        self._lanes.start(
            self._store.building(self._search.tables(), self._state.options), self._consider
        )

    def _check(self, tables: Mapping[str, Table]) -> None:
        """Stores `tables` if they are the best yet, without the options that fail a test."""
        chosen = self._state.options
        offers = list[Offer | BuildError]()

        def passes(trying: tuple[Option, ...]) -> bool:
            self._lanes.start(self._store.building(tables, trying), offers.append)
            self._lanes.finish_all()
            self._consider(offer := offers.pop())
            return isinstance(offer, Offer) and not offer.failure

        sound: tuple[Option, ...] = ()
        if not passes(chosen) and chosen and passes(sound):
            for option in chosen:
                if passes((*sound, option)):
                    sound = (*sound, option)
                else:
                    progress.say(f"Dropping the option {option.name}.")
                    self._state.tried_options.add(option.name)
            self._state.options = sound
        self._checked = self._state.iterations

    def _consider(self, offer: Offer | BuildError) -> None:
        self._say(self._store.consider(offer))

    def _seconds_left(self) -> float:
        deadline = self._settings.deadline
        return math.inf if deadline is None else deadline - time.monotonic()

    def _is_roomy(self) -> bool:
        return self._seconds_left() > _ROOMY * self._builder.seconds(compiling=True)

    def _cpu_seconds(self) -> float:
        return self._earlier_seconds + self._builder.cpu_seconds + time.process_time()

    def _save(self) -> None:
        if self._search:
            self._state.tables = self._search.tables()
        self._state.cpu_seconds = self._cpu_seconds()
        self._folder.save_state(self._state)

    def _say(self, news: str) -> None:
        minutes = self._cpu_seconds() / 60
        progress.say(f"Iteration {self._state.iterations}, {minutes:.1f} CPU-minutes: {news}")
