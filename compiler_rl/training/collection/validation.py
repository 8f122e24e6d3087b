"""Scoring the greedy policy on a fixed, bounded sample while training goes on."""

import dataclasses
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from multiprocessing.pool import ThreadPool

import numpy as np

from compiler_rl.collect.collector import Collector
from compiler_rl.corpus import sampler
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.problem import Score
from compiler_rl.training.collection.split import Split, Validation
from compiler_rl.training.run.summary import Summary

_PROGRAMS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class Verdict:
    policy: PortablePolicy
    scores: Sequence[Score]
    module_gain: float | None  # On the held-out modules, if there are any.
    seconds: float
    rival_gains: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def gain(self) -> float:
        return _mean_gain(self.scores)


class Validator:
    def __init__(self, split: Split, collector: Collector, settings: Validation) -> None:
        self._programs, self._modules = split.validate, split.spared_programs()
        self._collector, self._margin = collector, settings.margin
        work = sum(map(sampler.total_work, [*self._programs, *self._modules]))
        self.interval_work = work * settings.interval

    def start(
        self, policy: PortablePolicy, rivals: Mapping[str, PortablePolicy]
    ) -> Future[Verdict]:
        """Scores all of them in the background. Their compiles queue with those of training."""
        future = Future[Verdict]()
        threading.Thread(target=self._judge, args=(policy, rivals, future), daemon=True).start()
        return future

    def gain(self, policy: PortablePolicy) -> float:
        return _mean_gain(self._scores(self._programs, policy))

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
            start = time.monotonic()
            scores = self._scores(self._programs, policy)
            modules = _mean_gain(self._scores(self._modules, policy)) if self._modules else None
            seconds = time.monotonic() - start
            gains = {name: self.gain(rival) for name, rival in rivals.items()}
            future.set_result(Verdict(policy, scores, modules, seconds, gains))
        except BaseException as error:  # Raised again in the thread that asks for the result.
            future.set_exception(error)

    def _scores(self, corpora: Sequence[Corpus], policy: PortablePolicy) -> list[Score]:
        def score(corpus: Corpus) -> Score:
            return self._collector.problem.evaluate(corpus, policy, self._collector)

        # Each stage of each program would otherwise wait its turn behind all of training's tasks.
        with ThreadPool(_PROGRAMS_AT_ONCE) as pool:
            return pool.map(score, corpora, chunksize=1)


def _mean_gain(scores: Sequence[Score]) -> float:
    return float(np.mean([score.gain for score in scores]))
