"""From what the levers have kept to a build that passes every check."""

import bisect
import collections
import functools
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from compiler_rl.binary.checks import Finding
from compiler_rl.policy.decisions import Decisions
from compiler_rl.search.choices import Choices
from compiler_rl.search.commands import TooSlow
from compiler_rl.search.lanes import BuildError
from compiler_rl.search.lever import Context, Lever, Result

_REPAIRS = 8  # Builds in which blamed changes are taken back.
_SIFTINGS = 16  # Builds in which to find the changes that make a program too slow.


class Offer(NamedTuple):
    result: Result
    cost: int


class _Attempt(NamedTuple):
    choices: Choices  # As a lever gave them, before any repair.
    offer: Offer | None


class Offers:
    def __init__(
        self,
        context: Context,
        levers: Sequence[Lever],
        plain: Decisions,
        test: Callable[[Result], str | None],
        hear: Callable[[str, Offer | None], object],
    ) -> None:
        """`plain` has the settings that every result has. `test` says why a result fails, if so.

        `hear` gets the news of each build, with its offer if that is sound.
        """
        self._context, self._levers, self._plain = context, levers, plain
        self._test, self._hear = test, hear
        self.plain = self.best = self._offer(Result(Choices(), context.plain, plain))
        self._attempts: dict[int, _Attempt] = {}
        self._too_slow = collections.defaultdict[int, set[str]](set)  # By lever, its changes.

    def through(self, count: int) -> Offer:
        """The best that the first `count` levers have, each on top of those before it."""
        return self._through(count)[0]

    def fewest(self, fits: Callable[[Offer], bool]) -> Offer | None:
        """What fits with the first levers that suffice, and only the best changes of the last."""
        counts = range(len(self._levers) + 1)
        count = next((each for each in counts if fits(self.through(each))), None)
        if not count:
            return None if count is None else self.plain
        (before, totals), lever = self._through(count - 1), self._levers[count - 1]
        groups, choices = lever.changes(before.result), self._choices(count - 1, before)
        found = {len(groups): self.through(count)}

        def suffice(length: int) -> bool:
            fewer = lever.without(choices, set[str]().union(*groups[length:]))
            offer = self._tested(fewer, self._levers[:count], totals)
            if isinstance(offer, Offer) and fits(offer):
                found[length] = offer
            return length in found

        bisect.bisect_left(range(len(groups)), True, lo=1, key=suffice)
        return found[min(found)]

    def _through(self, count: int) -> tuple[Offer, dict[str, int]]:
        best, totals = self.plain, dict[str, int]()
        for number, lever in enumerate(self._levers[:count]):
            choices, known = self._choices(number, best), self._attempts.get(number)
            if choices != best.result.choices:
                if not known or known.choices != choices:
                    known = self._attempts[number] = self._attempt(number, best, choices, totals)
                best = known.offer if known.offer and known.offer.cost < best.cost else best
            totals[lever.name] = best.cost
        return best, totals

    def _choices(self, number: int, before: Offer) -> Choices:
        lever, too_slow = self._levers[number], self._too_slow[number]
        choices = lever.apply(before.result)
        return lever.without(choices, too_slow) if too_slow else choices

    def _attempt(
        self, number: int, before: Offer, choices: Choices, totals: dict[str, int]
    ) -> _Attempt:
        lever, levers = self._levers[number], self._levers[: number + 1]

        def passes(trying: Choices) -> bool:
            return isinstance(self._tested(trying, levers, totals), Offer)

        offer = self._tested(choices, levers, totals)
        if isinstance(offer, str):
            self._hear(f"{lever.name}: not stored, because {offer}", None)
            lever.narrow(before.result, passes)
            if isinstance(offer, TooSlow) and self._choices(number, before) == choices:
                groups = [e for e in lever.changes(before.result) if e - self._too_slow[number]]
                self._too_slow[number] |= _sifted(
                    groups, lambda names: passes(lever.without(choices, names))
                )
            if (fewer := self._choices(number, before)) in (choices, before.result.choices):
                return _Attempt(fewer, None)
            return self._attempt(number, before, fewer, totals)
        news = self._context.objective.describe(offer.cost, self.plain.cost)
        if offer.cost >= before.cost:
            self._hear(f"{news}, so {lever.name} saves nothing yet", None)
        else:
            self.best = min(offer, self.best, key=lambda each: each.cost)
            self._hear(f"{news}, with {lever.name}", offer)
        return _Attempt(choices, offer)

    def _tested(
        self, choices: Choices, levers: Sequence[Lever], totals: dict[str, int]
    ) -> Offer | str:
        """Why it fails, if it does. `totals` are the costs with each of the earlier `levers`."""
        try:
            result, findings = self._repaired(choices, levers)
        except BuildError as error:
            return str(error)
        if findings:
            return findings[0].message
        unit = self._context.objective.unit
        settings = {
            **result.decisions.settings,
            **{f"{name}_{unit}": total for name, total in totals.items()},
            "levers": [each.name for each in levers],
        }
        offer = self._offer(result._replace(decisions=result.decisions._replace(settings=settings)))
        return self._test(offer.result) or offer

    def _repaired(self, choices: Choices, levers: Sequence[Lever]) -> tuple[Result, list[Finding]]:
        blames = collections.Counter[str]()
        for _ in range(_REPAIRS):
            result = self._built(choices)
            findings = self._context.checks.findings(result.build)
            guilty = set[str]().union(*(each.functions for each in findings))
            if (choices := _taken_back(choices, levers, guilty, blames)) == result.choices:
                break
        return result, findings

    def _built(self, choices: Choices) -> Result:
        builder = self._context.builder
        settings = {**self._plain.settings, **builder.protection_for(choices)._asdict()}
        result = Result(choices, builder.build(choices, explain=True), Decisions(settings))
        return functools.reduce(lambda each, lever: lever.write(each), self._levers, result)

    def _offer(self, result: Result) -> Offer:
        return Offer(result, self._context.objective.total(result.build))


def _sifted(groups: Sequence[Set[str]], passes_without: Callable[[set[str]], bool]) -> set[str]:
    """The names to leave out. Ever smaller parts of `groups` are put back, if that still passes."""
    left_out, parts = set[str]().union(*groups), collections.deque([groups])
    for _ in range(_SIFTINGS // 2):
        part = parts.popleft() if parts else ()
        for half in filter(None, (part[: len(part) // 2], part[len(part) // 2 :])):
            if len(part) > 1 and passes_without(fewer := left_out.difference(*half)):
                left_out = fewer
            elif len(half) > 1:
                parts.append(half)
    return left_out


def _taken_back(
    choices: Choices, levers: Sequence[Lever], guilty: Set[str], blames: collections.Counter[str]
) -> Choices:
    """The mildest step that changes anything. `blames` count how often each function has failed.

    First the last lever takes its changes back, and then all do. A function that fails even so
    has had code outlined that the plain build keeps, because of changes elsewhere.
    """
    repaired = choices
    while guilty and repaired == choices and not guilty <= choices.placed:
        blames.update(guilty)
        for lever in levers:
            if own := {name for name in guilty if lever is levers[-1] or blames[name] > 1}:
                repaired = lever.take_back(repaired, own)
        placed = repaired.placed.union(name for name in guilty if blames[name] > 2)
        repaired = repaired._replace(placed=placed)
    return repaired
