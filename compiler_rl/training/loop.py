"""The training loop: collect, update, validate, checkpoint."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future

import numpy as np

from compiler_rl.collect.collector import Collector
from compiler_rl.errors import Error
from compiler_rl.policy import llvm_form
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.storage import archive
from compiler_rl.training.collection.batches import Batches, RequestBatch
from compiler_rl.training.collection.experience import Experience
from compiler_rl.training.collection.validation import Validator, Verdict
from compiler_rl.training.learner import Learner
from compiler_rl.training.run.budget import Budget
from compiler_rl.training.run.directory import Checkpoint, RunDirectory
from compiler_rl.training.run.monitor import Monitor
from compiler_rl.training.run.summary import Summary

BatchesFactory = Callable[[Collector, RequestBatch, int], Batches]
# The time that is kept back for the end, in validations.
_SCORING_COST, _DISTILLING_COST = 1, 3


@dataclasses.dataclass(kw_only=True)
class Loop:
    learner: Learner
    experience: Experience
    validator: Validator
    directory: RunDirectory
    identity: dict[str, str]
    summary: Summary
    best_policy: PortablePolicy
    budget: Budget
    monitor: Monitor
    checkpoint_seconds: float
    tick: Callable[[], None]  # Brings the summary's clocks up to date.
    shipped: Mapping[str, PortablePolicy]  # They are scored once, beside the warm start.
    # If LLVM cannot feed the policies: gives one a form that it can.
    distil: Callable[[PortablePolicy], PortablePolicy] | None
    _validating: tuple[dict[str, float], Future[Verdict]] | None = None
    _validation_seconds: float = 0.0

    def run(self, collector: Collector, make_batches: BatchesFactory) -> None:
        summary, budget = self.summary, self.budget
        first = summary.iterations
        last = None if budget.iterations is None else first + budget.iterations - 1
        request = functools.partial(self.experience.requests, self.learner)
        if not first:  # A resumed run's checkpoint stays as it is until the state proves to fit.
            self._checkpoint()
        if summary.warm_start_gain is None:
            self._validate()
        validated_at, saved_at = self.experience.work, time.monotonic()
        with contextlib.closing(make_batches(collector, request, first)) as batches:
            used = 0.0
            while used < 1:
                self._iterate(batches, last)
                self._take_verdict(wait=False)
                closing = _DISTILLING_COST * bool(self.distil) + _SCORING_COST
                used = budget.share_used(
                    summary.iterations - first, closing * self._validation_seconds
                )
                due = self.experience.work - validated_at >= self.validator.interval_work
                # Only a run that must repeat exactly waits for the validation before this one.
                if used < 1 and due and (batches.repeats_exactly or not self._validating):
                    self._validate()
                    validated_at = self.experience.work
                if time.monotonic() - saved_at >= self.checkpoint_seconds:
                    self._checkpoint()
                    saved_at = time.monotonic()
                self.monitor.show(used, summary)
        self._validate()
        self._take_verdict(wait=True)
        self.monitor.show(1.0, summary)
        self._checkpoint()
        if self.distil and not llvm_form.of(self.best_policy):
            self.best_policy = self.distil(self.best_policy)
            self._checkpoint()

    def _iterate(self, batches: Batches, last: int | None) -> None:
        summary, start = self.summary, time.monotonic()
        results = batches.next(summary.updates, last)
        collected = time.monotonic()
        episodes = [episode for result in results for episode in self.experience.absorb(result)]
        statistics = self.learner.update(episodes)
        self._check_finite(statistics)
        decisions = sum(map(len, episodes))
        summary.iterations += 1
        if statistics:
            total = sum(float(episode.rewards.sum()) for episode in episodes)
            summary.add_update(total / max(len(episodes), 1), statistics)
        summary.episodes += len(episodes)
        summary.decisions += decisions
        end = time.monotonic()
        pace = {
            "wait_seconds": collected - start,
            "update_seconds": end - collected,
            "decisions_per_second": decisions / (end - start),
            **batches.statistics(),
        }
        summary.dropped_episodes += int(pace.get("dropped_episodes", 0))
        self.monitor.log("learner", summary.iterations, statistics)
        self.monitor.log("collection", summary.iterations, pace)

    def _check_finite(self, statistics: Mapping[str, float]) -> None:
        loss = statistics.get("loss", 0.0)
        if not np.isfinite(loss) or not np.isfinite(self.learner.policy().weights()).all():
            raise Error(
                f"The loss is not finite after iteration {self.summary.iterations}. "
                "The last checkpoint is unharmed: resume it with a lower learning rate."
            )

    def _validate(self) -> None:
        self._take_verdict(wait=True)
        self.tick()
        rivals = {} if self.summary.shipped_gains else self.shipped
        future = self.validator.start(self.learner.policy(), rivals)
        self._validating = (self.summary.moment(), future)

    def _take_verdict(self, *, wait: bool) -> None:
        if self._validating is None or not (wait or self._validating[1].done()):
            return
        (moment, future), self._validating = self._validating, None
        verdict = future.result()
        self._validation_seconds = verdict.seconds
        self.monitor.log("validation", moment["iteration"], {"gain": verdict.gain})
        for score in verdict.scores:
            for module, cause in score.failures.items():
                self.summary.add_failure(f"{score.name}/{module}", cause)
        self.summary.shipped_gains |= verdict.rival_gains
        self.summary.add_validation(moment, verdict.gain, verdict.module_gain)
        if self.validator.is_better(verdict, self.summary):
            self.best_policy = verdict.policy
            self.summary.keep_last([score.as_json() for score in verdict.scores])

    def _checkpoint(self) -> None:
        self.tick()
        form = llvm_form.of(self.best_policy)
        self.summary.llvm_gain = form.gain if form else None
        state = archive.nest("learner", self.learner.state()) | self.experience.state()
        self.directory.save(
            Checkpoint(
                identity=self.identity,
                summary=self.summary,
                policy=self.learner.policy(),
                best_policy=self.best_policy,
                state=state,
            )
        )
