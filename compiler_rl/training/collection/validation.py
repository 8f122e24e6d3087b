"""Scoring the greedy policy on a fixed, bounded sample while training goes on."""

import dataclasses
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

import gin
import numpy as np

from compiler_rl.collect.collector import Collector
from compiler_rl.corpus import sampler
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.problem import Score
from compiler_rl.settings import require_at_least

_HELD_OUT_SHARE = 0.1


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Validation:
    # The programs to validate on. By default, the one nearest to a tenth of the code.
    programs: Sequence[str] | None = None
    max_modules: int = 100  # Per program.
    interval: int = 12  # Training does this many times the work of a validation between two.

    def __post_init__(self) -> None:
        require_at_least("Validation", 1, max_modules=self.max_modules, interval=self.interval)


@dataclasses.dataclass(frozen=True)
class Split:
    train: list[Corpus]
    validate: list[Corpus]
    held_out: bool

    def describe(self) -> str:
        names = ", ".join(corpus.name for corpus in self.validate)
        return f"{names} ({'held out' if self.held_out else 'which the policy trains on'})"


def split(corpora: Sequence[Corpus], settings: Validation) -> Split:
    names = settings.programs
    if names is None:
        sizes = {corpus.name: sampler.total_work(corpus) for corpus in corpora}
        wanted = _HELD_OUT_SHARE * sum(sizes.values())
        names = [min(sizes, key=lambda name: abs(np.log(sizes[name] / wanted)))]
    known = [corpus.name for corpus in corpora]
    if not names or isinstance(names, str) or not set(names) <= set(known):
        raise InputError(f"Validation.programs is {names!r}. Make it a list from {known}.")
    train = [corpus for corpus in corpora if corpus.name not in names]
    validate = [_sample(c, settings.max_modules) for c in corpora if c.name in names]
    return Split(train or list(corpora), validate, held_out=bool(train))


def _sample(corpus: Corpus, count: int) -> Corpus:
    chosen = np.random.default_rng(0).permutation(len(corpus.modules))[:count]
    return corpus.select(corpus.modules[index] for index in sorted(chosen))


@dataclasses.dataclass(frozen=True)
class Verdict:
    policy: PortablePolicy
    scores: list[Score]
    seconds: float

    @property
    def gain(self) -> float:
        return float(np.mean([score.gain for score in self.scores]))


class Validator:
    def __init__(
        self, corpora: Sequence[Corpus], collector: Collector, settings: Validation
    ) -> None:
        self._corpora = corpora
        self._collector = collector
        self.interval_work = sum(map(sampler.total_work, corpora)) * settings.interval

    def start(self, policy: PortablePolicy) -> Future[Verdict]:
        """Scores `policy` in the background. Its compiles queue with those of training."""
        future = Future[Verdict]()
        threading.Thread(target=self._score, args=(policy, future), daemon=True).start()
        return future

    def _score(self, policy: PortablePolicy, future: Future[Verdict]) -> None:
        start, problem = time.monotonic(), self._collector.problem
        try:
            scores = [problem.evaluate(corpus, policy, self._collector) for corpus in self._corpora]
            future.set_result(Verdict(policy, scores, time.monotonic() - start))
        except BaseException as error:  # Raised again in the thread that asks for the result.
            future.set_exception(error)
