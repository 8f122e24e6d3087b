"""Which code a run trains on, and which it keeps for judging its policies."""

import dataclasses
from collections.abc import Mapping, Sequence

import gin
import numpy as np

from compiler_rl.corpus import sampler
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.settings import require_at_least
from compiler_rl.training.run.summary import Summary

_HELD_OUT_SHARE = 0.1  # Of the code, in each program that is held out.
_MOST_PROGRAMS, _ONE_PROGRAM_IN = 3, 4
_ONE_MODULE_IN, _LEAST_MODULES = 5, 10


@gin.configurable(module="training")
@dataclasses.dataclass(frozen=True)
class Validation:
    # The programs to validate on. By default one in four, and at most three: those that are
    # nearest to a tenth of the code.
    programs: Sequence[str] | None = None
    max_modules: int = 100  # Per program.
    interval: int = 12  # Training does this many times the work of a validation between two.
    margin: float = 0.002  # A policy must gain this much more than the best one to replace it.

    def __post_init__(self) -> None:
        require_at_least("Validation", 1, max_modules=self.max_modules, interval=self.interval)
        if not isinstance(self.margin, int | float) or not 0 <= self.margin < 1:
            raise InputError(f"Validation.margin is {self.margin!r}. Give a share, such as 0.002.")


@dataclasses.dataclass(frozen=True)
class Split:
    train: list[Corpus]
    validate: list[Corpus]
    held_out: bool
    # One program is too little to go by. Then these modules of each training program are not
    # trained on, and give a second opinion.
    spared: Mapping[str, Sequence[str]]

    def describe(self) -> str:
        names = ", ".join(corpus.name for corpus in self.validate)
        text = f"{names} ({'held out' if self.held_out else 'which the policy trains on'})"
        count = sum(map(len, self.spared.values()))
        return f"{text}, and on {count} held-out modules" if count else text

    def spared_programs(self, max_modules: int) -> list[Corpus]:
        """Each with its spared modules, and as many others as a validation takes."""
        sparing = (each for each in self.train if each.name in self.spared)
        return [each.select(_sample(each, max_modules)) for each in sparing]


def split(corpora: Sequence[Corpus], settings: Validation, resumed: Summary | None) -> Split:
    """A `resumed` run holds out as much as it did before."""
    names = settings.programs
    if names is None:
        sizes = {corpus.name: sampler.total_work(corpus) for corpus in corpora}
        wanted = _HELD_OUT_SHARE * sum(sizes.values())
        count = min(max(len(corpora) // _ONE_PROGRAM_IN, 1), _MOST_PROGRAMS)
        count = len(resumed.validation_programs) if resumed else count
        names = sorted(sizes, key=lambda name: abs(np.log(sizes[name] / wanted)))[:count]
    known = [corpus.name for corpus in corpora]
    if not names or isinstance(names, str) or not set(names) <= set(known):
        raise InputError(f"Validation.programs is {names!r}. Make it a list from {known}.")
    others = [corpus for corpus in corpora if corpus.name not in names]
    train = others or list(corpora)
    validate = [c.select(_sample(c, settings.max_modules)) for c in corpora if c.name in names]
    spares = resumed.held_out_modules if resumed else len(validate) == 1
    spared = {
        corpus.name: _sample(corpus, min(count // _ONE_MODULE_IN, settings.max_modules))
        for corpus in train
        if spares and (count := len(corpus.episodes)) >= _LEAST_MODULES
    }
    return Split(train, validate, bool(others), spared)


def _sample(corpus: Corpus, count: int) -> list[str]:
    chosen = np.random.default_rng(0).permutation(len(corpus.modules))[:count]
    return [corpus.modules[index] for index in sorted(chosen)]
