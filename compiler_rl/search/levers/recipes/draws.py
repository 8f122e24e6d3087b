"""Which changes to try on a function: those that have lately paid on functions of its size.

Most changes do nothing to most functions. So a try takes several, as many as should have about one
effect between them, and a try without any effect rules them all out for that function.
"""

import collections
import dataclasses
import functools
import math
import random
from collections.abc import Sequence

from compiler_rl.search.levers.recipes.steps import ORDER, TWEAK, Change

_PRIOR_TRIES = 12  # What is known from elsewhere weighs as much as this many tries.
_USUAL_EFFECT = 0.3  # The share of functions that a change makes a difference to.
_EFFECTS = 0.9  # To expect of one try.
_MOST_CHANGES = 5
# The factor on a change's appeal to a function, after it has been tried there.
_IF_IDLE, _IF_MIXED, _IF_ALONE, _IF_SEEDED = 0.03, 0.4, 0.05, 0.9


@dataclasses.dataclass
class _Tally:
    tries: float = 0
    effects: float = 0
    saved: float = 0  # In per cent of each function.

    def mean(self, effect: float, saving: float) -> tuple[float, float]:
        """The chance of an effect and the saving of a try, given what was expected."""
        tries = self.tries + _PRIOR_TRIES
        return (
            (self.effects + _PRIOR_TRIES * effect) / tries,
            (self.saved + _PRIOR_TRIES * saving) / tries,
        )


class Draws:
    def __init__(self) -> None:
        self._tallies = collections.defaultdict[tuple[Change, int | None], _Tally](_Tally)
        self._appeal = collections.defaultdict[str, dict[Change, float]](dict)
        self._odds = functools.cache(self._estimate)

    def draw(
        self, name: str, cost: float, changes: Sequence[Change], chance: random.Random
    ) -> list[Change]:
        appeal, like = self._appeal[name], _size_class(cost)

        def key(change: Change) -> float:
            promise = self._odds(change, like)[1] * appeal.get(change, 1)
            return chance.expovariate(1) / (promise**2 + 1e-12)

        first, *others = sorted(changes, key=key)
        if first in (ORDER, TWEAK):  # These nearly always have an effect.
            return [first]
        drawn, effects = [first], self._odds(first, like)[0]
        for each in others:
            effects += self._odds(each, like)[0]
            if each in (ORDER, TWEAK) or effects > _EFFECTS or len(drawn) == _MOST_CHANGES:
                break
            drawn.append(each)
        return drawn

    def learn(self, name: str, cost: float, drawn: Sequence[Change], saved: float) -> None:
        """The try of `drawn` on a function of this `cost` has saved that much, or lost it."""
        like, appeal, has_effect = _size_class(cost), self._appeal[name], abs(saved) >= 1
        odds = [self._odds(each, like) for each in drawn]
        any_effect = 1 - math.prod(1 - effect for effect, _ in odds)
        promise = sum(saving for _, saving in odds) or 1
        is_seeded = drawn[0] in (ORDER, TWEAK)
        if saved >= 1 and not is_seeded:  # It is other code now, so all is worth another try.
            appeal.update({each: math.sqrt(factor) for each, factor in appeal.items()})
        factor = _IF_IDLE if not has_effect else _IF_MIXED if len(drawn) > 1 else _IF_ALONE
        for each, (effect, saving) in zip(drawn, odds, strict=True):
            appeal[each] = appeal.get(each, 1) * (_IF_SEEDED if is_seeded else factor)
            for tally in (self._tallies[each, None], self._tallies[each, like]):
                tally.tries += 1
                tally.effects += has_effect * effect / any_effect
                tally.saved += 100 * max(saved, 0) / cost * saving / promise

    def refresh(self) -> None:
        """Lets later draws use what has been learned."""
        self._odds.cache_clear()

    def _estimate(self, change: Change, like: int) -> tuple[float, float]:
        overall = self._tallies[change, None].mean(_USUAL_EFFECT, change.expected)
        return self._tallies[change, like].mean(*overall)


def _size_class(cost: float) -> int:
    return int(math.log(max(cost, 16), 3))
