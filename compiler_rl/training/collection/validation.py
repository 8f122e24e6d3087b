"""Scoring the greedy policy on a fixed, bounded sample while training goes on."""

import dataclasses
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from multiprocessing.pool import ThreadPool

import numpy as np

from compiler_rl.advisors.request import SKIPS_LINK
from compiler_rl.collect.collector import Collector
from compiler_rl.collect.remembering import RememberingCollector
from compiler_rl.corpus import sampler
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.problem import Score
from compiler_rl.training.collection.split import Split, Validation
from compiler_rl.training.run.meter import Meter
from compiler_rl.training.run.summary import Summary

_PROGRAMS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class Verdict:
    policy: PortablePolicy
    scores: Sequence[Score]
    module_gain: float | None  # On the held-out modules, if there are any.
    seconds: float  # What it would take by itself, at most.
    rival_gains: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def gain(self) -> float:
        return _mean_gain(self.scores)


class Validator:
    def __init__(self, split: Split, collector: Collector, settings: Validation) -> None:
        self._programs, self._spared = split.validate, split.spared
        self._sparing = split.spared_programs(settings.max_modules)
        self._collector, self._margin = collector, settings.margin
        compiled = {each.name: each for each in (*self._programs, *self._sparing)}
        work = sum(map(sampler.total_work, compiled.values()))
        self.interval_work = work * settings.interval

    def start(
        self, policy: PortablePolicy, rivals: Mapping[str, PortablePolicy]
    ) -> Future[Verdict]:
        """Scores all of them in the background. Their compiles queue with those of training."""
        future = Future[Verdict]()
        threading.Thread(target=self._judge, args=(policy, rivals, future), daemon=True).start()
        return future

    def gain(self, policy: PortablePolicy) -> float:
        return _mean_gain(_scores(self._programs, policy, self._collector))

    def is_better(self, verdict: Verdict, summary: Summary) -> bool:
        """Whether it beats the best so far by the margin, and not on one program's word alone."""
        if summary.best_gain is None:
            return True
        best = [score["gain"] for score in summary.best_scores]
        losses = sum(new.gain < old for new, old in zip(verdict.scores, best, strict=True))
        return (
            verdict.gain > summary.best_gain + self._margin
            and 2 * losses < len(best)
            and (verdict.module_gain or 0) >= (summary.best_module_gain or 0)
        )

    def _judge(
        self, policy: PortablePolicy, rivals: Mapping[str, PortablePolicy], future: Future[Verdict]
    ) -> None:
        try:
            start, meter = time.monotonic(), Meter(self._collector.executor)
            collector = RememberingCollector(**{**vars(self._collector), "executor": meter})
            scores = _scores(self._programs, policy, collector)
            parts = [
                collector.problem.gain_on_part(each, self._spared[each.name], policy, collector)
                for each in self._sparing
            ]
            modules = float(np.mean(parts)) if parts else None
            # Most of the time was spent in the queue, behind training's tasks.
            seconds = min((time.monotonic() - start) / 2, meter.task_seconds)
            gains = {
                name: _mean_gain(scores) if _is_same(rival, policy) else self.gain(rival)
                for name, rival in rivals.items()
            }
            future.set_result(Verdict(policy, scores, modules, seconds, gains))
        except BaseException as error:  # Raised again in the thread that asks for the result.
            future.set_exception(error)


def _scores(corpora: Sequence[Corpus], policy: PortablePolicy, collector: Collector) -> list[Score]:
    # Each stage of each program would otherwise wait its turn behind all of training's tasks.
    with ThreadPool(_PROGRAMS_AT_ONCE) as pool:
        return pool.map(
            lambda corpus: collector.problem.evaluate(corpus, policy, collector), corpora, 1
        )


def _is_same(shipped: PortablePolicy, own: PortablePolicy) -> bool:
    is_whole = not shipped.metadata.get(SKIPS_LINK)
    return is_whole and np.array_equal(shipped.weights(), own.weights())


def _mean_gain(scores: Sequence[Score]) -> float:
    return float(np.mean([score.gain for score in scores]))
