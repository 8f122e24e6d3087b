"""Choosing the modules to train on, by what they teach per unit of work."""

from collections.abc import Mapping, Sequence

import numpy as np

from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.storage.archive import Arrays

# Work is counted in bytes of bitcode, never in seconds, so that a run repeats exactly.
_START_UP_WORK = 25_000  # Starting clang takes about as long as compiling this much.
_MAX_FAILURES = 3
_MEMORY = 0.7  # Of the running mean of a module's signal.
_FLOOR = 0.1  # Of the mean signal per work; keeps every module in play.


def work(corpus: Corpus, module: str) -> int:
    return _START_UP_WORK + corpus.bitcode_bytes(module)


def total_work(corpus: Corpus) -> int:
    return sum(work(corpus, module) for module in corpus.modules)


class Sampler:
    """Gives each module a share of the work that grows with the rewards seen in it."""

    def __init__(
        self, corpora: Sequence[Corpus], spared: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self._modules = [(corpus, name) for corpus in corpora for name in corpus.modules]
        self._index = {(corpus.name, name): i for i, (corpus, name) in enumerate(self._modules)}
        self._work = np.array([work(*module) for module in self._modules], np.float64)
        self._signal = np.full(len(self._modules), np.nan)  # Unknown until first sampled.
        self._failures = np.zeros(len(self._modules), np.int64)
        self._idle = np.zeros(len(self._modules), bool)  # It has no decisions.
        played = {(corpus.name, name) for corpus in corpora for name in corpus.episodes}
        played -= {(program, name) for program, names in (spared or {}).items() for name in names}
        self._played = np.array([each in played for each in self._index])

    def draw(
        self, count: int, seed: int, emphasis: Mapping[str, float] | None = None
    ) -> list[tuple[Corpus, str]]:
        """`count` modules, all different if there are enough. None if all are set aside.

        A link is a whole program, so it counts for half of them and is drawn that much more often.
        """
        usable = (self._failures < _MAX_FAILURES) & ~self._idle & self._played
        if not usable.any():
            return []
        density = self._signal / self._work
        known = usable & ~np.isnan(density)
        typical = (density[known].mean() if known.any() else 0) or 1.0
        weights = usable * np.sqrt(np.where(known, density / typical, 1) + _FLOOR)
        counts = np.array([-(-count // 2) if name == LINK else 1 for _, name in self._modules])
        weights *= counts * [(emphasis or {}).get(corpus.name, 1) for corpus, _ in self._modules]
        random = np.random.default_rng(seed)
        chosen = random.choice(len(weights), count, usable.sum() < count, weights / weights.sum())
        chosen = chosen[np.cumsum(counts[chosen]) - counts[chosen] < count]
        # The longest first, so that the workers finish a batch together.
        return [self._modules[index] for index in sorted(chosen, key=lambda i: -self._work[i])]

    def work_of(self, program: str, module: str) -> float:
        return float(self._work[self._index[program, module]])

    def work_by_program(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for (corpus, _), amount in zip(self._modules, self._work.tolist(), strict=True):
            totals[corpus.name] = totals.get(corpus.name, 0.0) + amount
        return totals

    def record(self, program: str, module: str, signal: float) -> None:
        """Notes how much the module's rollouts differed."""
        index = self._index[program, module]
        old = self._signal[index]
        self._signal[index] = signal if np.isnan(old) else _MEMORY * old + (1 - _MEMORY) * signal
        self._failures[index] = 0

    def record_idle(self, program: str, module: str) -> None:
        self._idle[self._index[program, module]] = True

    def record_failure(self, program: str, module: str) -> bool:
        """Returns whether this failure sets the module aside."""
        self._failures[self._index[program, module]] += 1
        return bool(self._failures[self._index[program, module]] == _MAX_FAILURES)

    def state(self) -> Arrays:
        return {"signal": self._signal, "idle": self._idle}

    def restore(self, state: Arrays) -> None:
        """Modules that were set aside get another chance: the cause may have been mended."""
        self._signal, self._idle = state["signal"].copy(), state["idle"].copy()
