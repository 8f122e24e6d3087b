"""A run of the search. It knows no lever by name."""

import dataclasses
import functools
import math
import signal
import time
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl import progress
from compiler_rl.binary import same_code
from compiler_rl.collect.executor import Executor
from compiler_rl.collect.task import derive_seed
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.search import levers as registry
from compiler_rl.search import objective
from compiler_rl.search.budget import Budget
from compiler_rl.search.build import Build
from compiler_rl.search.builder import Builder
from compiler_rl.search.choices import Choices
from compiler_rl.search.demands import Checks
from compiler_rl.search.folder import Folder
from compiler_rl.search.goal import Goal
from compiler_rl.search.journal import Journal
from compiler_rl.search.lanes import BuildError, Lanes
from compiler_rl.search.lever import Context, Experiment, Turn
from compiler_rl.search.offers import Offer, Offers
from compiler_rl.search.schedule import Schedule
from compiler_rl.search.settings import Settings
from compiler_rl.search.store import Store
from compiler_rl.search.verification import SourceBuild

_CHECK_EVERY = 32  # Iterations.
_CHECK_ROUNDS = 8  # And at least this many in each lane, as a check leaves all but one idle.
_ROOMY = 15  # With time for this many whole builds, one can be spent on a check at the start.
# A turn has at least this many experiments in each lane, and this share of the run.
_LEAST_ROUNDS, _LEAST_SHARE = 3, 0.06
_SOURCE_COST = 2.5  # Of a build from source, in builds from bitcode.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    settings: Mapping[str, Any]  # Of the stored result.
    iterations: int  # These two count earlier runs in the same folder too.
    cpu_seconds: float
    has_fit: bool = False  # Whether it ended because the images fit.
    # If the time was up before the first iteration, the seconds that the start and the end took.
    seconds_short: float | None = None


def search(
    corpora: Sequence[Corpus],
    network: PortablePolicy | None,
    folder: Folder,
    executor: Executor,
    settings: Settings,
    source: SourceBuild | None = None,
) -> Outcome:
    """Searches until the budget is spent. The first Ctrl-C still stores what has been found.

    `network` makes the first guess. With a `source`, a result is built from it before it is stored.
    """
    budget = Budget(settings.deadline)
    with budget.shown():
        journal = Journal(folder, corpora[0], settings.objective)
        builder = Builder(corpora, executor, network, settings)
        lanes = Lanes(builder.builds_at_once)
        plain = builder.plain(lanes)
        kept = same_code.kept_code(
            builder.toolchain,
            plain.images,
            builder.kept,
            lambda: builder.build(Choices(tables={})).images,
        )
        context = Context(
            settings=settings,
            objective=objective.named(settings.objective, plain),
            builder=builder,
            lanes=lanes,
            checks=Checks(builder.toolchain, plain, settings.demands, kept),
            goal=Goal(corpora, plain.images, settings.demands, builder.toolchain),
            plain=plain,
            stored=journal.stored,
        )
        context.goal.check_reach(plain.images)
        driver = _Driver(context, journal, Store(context, folder, source), budget)
        try:
            driver.run()
        except KeyboardInterrupt as interrupt:
            if interrupt.args in ((), (signal.SIGINT,)):
                progress.say("Checking and storing what has been found. Ctrl-C again skips that.")
                lanes.abandon()
                driver.finish()
            raise
        return driver.finish()


class _Driver:
    def __init__(self, context: Context, journal: Journal, store: Store, budget: Budget) -> None:
        self._context, self._journal, self._store, self._budget = context, journal, store, budget
        self._settings, self._builder, self._lanes = (
            context.settings,
            context.builder,
            context.lanes,
        )
        self._levers = [
            each(context, journal.state.levers.get(each.name))
            for each in registry.for_objective(context.objective.name)
        ]
        self._offers = Offers(context, self._levers, store.plain, store.test, self._announce)
        self._schedule = Schedule(len(self._levers), is_timed=self._settings.deadline is not None)
        self._iterations = [0] * len(self._levers)  # In this run.
        self._estimate: float = self._offers.plain.cost  # Only a check confirms it.
        self._check_seconds = self._builder.seconds(compiling=True)
        self._is_out_of_time = False
        journal.follow(self._levers, self._builder, self._offers.plain.cost)

    def run(self) -> None:
        lever = None
        while self._settings.iterations != 0 and not (self._is_out_of_time or self._is_done()):
            if (lever := self._schedule.choose(lever, self._budget.share_used())) is None:
                if self._budget.seconds_left() < math.inf:
                    progress.say("There is nothing left to try.")
                return
            self._take_turn(lever)

    def finish(self) -> Outcome:
        if not self._is_done():
            self._offers.through(len(self._levers))
        if self._is_done() and (fewest := self._offers.fewest(self._fits)):
            self._store.prefer(fewest)
        self._journal.save()  # A build from source can take long.
        self._store.finish(self._offers.plain)
        self._journal.plot("result", self._store.cost)
        self._journal.save()
        is_short = self._is_out_of_time and not any(self._iterations)
        return Outcome(
            settings=self._store.best,
            iterations=self._journal.state.iterations,
            cpu_seconds=self._journal.state.cpu_seconds,
            has_fit=self._is_done(),
            seconds_short=time.monotonic() - self._budget.began if is_short else None,
        )

    def _take_turn(self, number: int) -> None:
        lever, lanes, schedule = self._levers[number], self._lanes, self._schedule
        if not self._has_time(number, builds=3):
            return
        schedule.begin(number)
        lever.begin(self._check(number).result, self._offers.best.result)
        is_roomy = self._budget.seconds_left() > _ROOMY * self._builder.seconds(compiling=True)
        is_unstored = not (self._store.best or self._store.is_deferred)
        if (is_roomy and is_unstored) or self._context.goal.is_set:
            self._confirm(number)
        self._heard_at = self._journal.cpu_seconds()
        started, least_share = 0, self._budget.share_used() + _LEAST_SHARE
        while self._has_time(number, builds=1) and not self._is_done():
            used = self._budget.share_used()
            may_end = started >= _LEAST_ROUNDS * lanes.count and used >= least_share
            may_end &= self._seconds_left(0) > 2 * _LEAST_ROUNDS * self._build_seconds()
            if may_end and schedule.choose(number, used) != number:
                break
            if self._iterations[number] == self._settings.iterations:
                lanes.finish_all()
                schedule.rest(number, for_good=True)
                break
            if experiment := lever.propose(self._turn(number)):
                started += 1
                self._start(number, experiment)
            elif lanes:
                lanes.finish_one()
            else:
                schedule.rest(number)
                break
        lanes.finish_all()
        if not (self._is_out_of_time or self._is_done()):
            self._confirm(number)

    def _start(self, number: int, experiment: Experiment) -> None:
        def hear(build: Build | BuildError) -> None:
            saved, before = experiment.hear(build), self._heard_at
            self._heard_at, self._estimate = self._journal.cpu_seconds(), self._estimate - saved
            self._schedule.note(number, saved, self._heard_at - before)
            self._journal.plot(self._levers[number].name, self._estimate)
            self._journal.save()

        build = functools.partial(
            self._builder.build,
            declined=experiment.declined,
            from_snapshot=experiment.from_snapshot,
        )
        self._lanes.start(functools.partial(build, experiment.choices), hear)
        self._iterations[number] += experiment.is_iteration
        self._journal.state.iterations += experiment.is_iteration
        self._lanes.make_room()
        every = max(_CHECK_EVERY, _CHECK_ROUNDS * self._lanes.count)
        is_due = experiment.is_iteration and self._iterations[number] % every == 0
        # So that a kill loses little, and a lever that only seems to save is stopped.
        if is_due or 0 < self._missing(best := self._offers.best) <= best.cost - self._estimate:
            self._lanes.finish_all()
            self._confirm(number)
            self._heard_at, self._estimate = self._journal.cpu_seconds(), self._offers.best.cost

    def _missing(self, offer: Offer) -> int:
        goal = self._context.goal
        return (
            max(goal.missing(offer.result.build.images).values(), default=0) if goal.is_set else 0
        )

    def _fits(self, offer: Offer) -> bool:
        return not self._missing(offer)

    def _is_done(self) -> bool:
        return self._context.goal.is_set and self._fits(self._offers.best)

    def _confirm(self, number: int) -> None:
        cost = self._check(number + 1).cost
        self._schedule.confirm(number, self._offers.through(number).cost - cost)

    def _check(self, count: int) -> Offer:
        """Builds and checks what the first `count` levers have."""
        start = time.monotonic()
        offer = self._offers.through(count)
        self._check_seconds = max(time.monotonic() - start, 0.8 * self._check_seconds)
        return offer

    def _announce(self, news: str, offer: Offer | None) -> None:
        if offer:
            self._store.consider(offer)
            self._estimate = self._offers.best.cost
        self._journal.say(news)

    def _turn(self, number: int) -> Turn:
        wanted = self._settings.iterations
        return Turn(
            seed=derive_seed(self._settings.seed, self._journal.state.iterations),
            progress=max(
                self._budget.share_used(), self._iterations[number] / (wanted or math.inf)
            ),
            seconds=self._seconds_left(number),
        )

    def _has_time(self, number: int, builds: int) -> bool:
        self._is_out_of_time |= self._seconds_left(number) < builds * self._build_seconds()
        return not self._is_out_of_time

    def _seconds_left(self, number: int) -> float:
        """After a turn of that lever, its own result and each later one's are built once more."""
        from_source = 2 * _SOURCE_COST * self._builder.seconds(compiling=True)
        closing = (len(self._levers) - number) * self._check_seconds
        return self._budget.seconds_left() - closing - from_source * self._store.is_deferred

    def _build_seconds(self) -> float:
        return self._builder.seconds(compiling=not self._builder.is_lto)
