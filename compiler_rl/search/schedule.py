"""Whose turn it is: the lever that has lately saved most per CPU-second."""

import dataclasses
import math

_MEMORY = 0.85  # The weight of an experiment, for each later one of the same lever.
# A turn starts with builds that find nothing, so another lever must be this much better.
_SWITCH = 1.5
_LEAST_TRUST = 0.05  # A check can be unlucky, and a lever without any rate would never come back.
_FIRST_ROUND = 0.5  # Within this share of the run, every lever has its first turn.
_HOPE = 0.5  # A lever without a record is expected to save at this share of the run's mean rate.


@dataclasses.dataclass
class _Record:
    saved: float = 0.0
    seconds: float = 0.0
    # If it has nothing to try: what the run had saved by then. More may give it something.
    idle_since: float | None = None
    last_turn: int = 0
    claimed: float = 0.0  # Since its result was last built and checked.
    confirmed: float = 0.0  # The most that its result has saved in such a build.

    @property
    def rate(self) -> float:
        return self.saved / self.seconds if self.seconds else 0.0


class Schedule:
    """Levers are known by their place in the run. Each has its first turn after those before it."""

    def __init__(self, count: int, *, is_timed: bool) -> None:
        """In a run that is not timed, each lever has one turn, so that a seed repeats."""
        self._count, self._is_timed = count, is_timed
        self._records: list[_Record] = []
        self._total, self._turns = _Record(), 0

    def begin(self, lever: int) -> None:
        if lever == len(self._records):
            self._records.append(_Record())
        self._turns += 1
        self._records[lever].last_turn, self._records[lever].idle_since = self._turns, None

    def note(self, lever: int, saved: float, seconds: float) -> None:
        for record, memory in ((self._records[lever], _MEMORY), (self._total, 1)):
            record.saved = memory * record.saved + saved
            record.seconds = memory * record.seconds + seconds
        self._records[lever].claimed += saved

    def confirm(self, lever: int, saving: float) -> None:
        """In a checked build, `lever` saves this much in all. What it claimed beyond is void.

        The outliner or the bound on the stack can undo a gain that an experiment has shown.
        """
        record = self._records[lever]
        gained = max(saving - record.confirmed, 0)
        if gained < record.claimed:
            record.saved *= max(gained / record.claimed, _LEAST_TRUST)
        record.claimed, record.confirmed = 0, record.confirmed + gained

    def rest(self, lever: int, *, for_good: bool = False) -> None:
        """`lever` has nothing to try."""
        for_good |= not self._is_timed
        self._records[lever].idle_since = math.inf if for_good else self._total.saved

    def choose(self, current: int | None, progress: float) -> int | None:
        """None if no lever has anything to try. `progress` runs from 0 to 1."""
        ready = {
            lever: record
            for lever, record in enumerate(self._records)
            if record.idle_since is None or record.idle_since < self._total.saved
        }
        if not self._is_timed and current in ready:
            return current
        rates = {
            lever: record.rate * (_SWITCH if lever == current else 1)
            for lever, record in ready.items()
        }
        if (new := len(self._records)) < self._count:
            is_due = progress >= _FIRST_ROUND * new / self._count
            if is_due or _HOPE * self._total.rate >= max(rates.values(), default=0):
                return new
        return max(rates, key=lambda lever: (rates[lever], -ready[lever].last_turn), default=None)
