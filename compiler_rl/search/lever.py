"""The seam between the driver and what it searches. docs/extending.md has a lever of one file."""

import abc
import dataclasses
from collections.abc import Callable, Set
from typing import Any, ClassVar, NamedTuple

from compiler_rl.policy.decisions import Decisions
from compiler_rl.policy.interface import Policy
from compiler_rl.search.build import Build
from compiler_rl.search.builder import Builder
from compiler_rl.search.choices import Choices
from compiler_rl.search.demands import Checks
from compiler_rl.search.goal import Goal
from compiler_rl.search.lanes import BuildError, Lanes
from compiler_rl.search.objective import Objective
from compiler_rl.search.settings import Settings


@dataclasses.dataclass(frozen=True)
class Context:
    """What all levers of a run share."""

    settings: Settings
    objective: Objective
    builder: Builder
    lanes: Lanes
    checks: Checks
    goal: Goal
    plain: Build
    stored: Policy | None  # The folder's earlier result. It may have come without its search.


class Result(NamedTuple):
    """Choices, their build, and the rows of decisions.txt that repeat it."""

    choices: Choices
    build: Build
    decisions: Decisions


class Turn(NamedTuple):
    seed: int  # For this proposal alone.
    progress: float  # From 0 to 1 over the run.
    seconds: float  # Left for experiments. Infinite if the run is not timed, and has to repeat.


class Experiment(NamedTuple):
    choices: Choices
    # Gets the build, and returns what that has saved, in the objective's unit.
    hear: Callable[[Build | BuildError], float]
    is_iteration: bool = True  # Whether it counts towards --num_iterations.
    declined: Set[str] = frozenset()  # Callees not to inline at sites that the tables lack.
    from_snapshot: bool = False  # As in `Builder.build`.


class Lever(abc.ABC):
    """Each lever works on top of those before it. Several experiments may be under way at once."""

    name: ClassVar[str]

    def __init__(self, context: Context, state: Any) -> None:
        """`state` is what `state()` returned in an earlier run, or None."""
        self.context = context

    @abc.abstractmethod
    def begin(self, before: Result, best: Result) -> None:
        """Starts a turn. `before` is from the levers before this one, and `best` from all."""

    @abc.abstractmethod
    def propose(self, turn: Turn) -> Experiment | None:
        """None if there is nothing to try, until it hears of a build or begins again."""

    @abc.abstractmethod
    def apply(self, before: Result) -> Choices:
        """The choices of `before`, with what this lever has kept. It may not have had a turn."""

    @abc.abstractmethod
    def state(self) -> Any:
        """What a later run goes on from, as JSON's types."""

    def take_back(self, choices: Choices, functions: Set[str]) -> Choices:
        """`choices` without this lever's changes to `functions`, which a check has blamed."""
        return choices

    def changes(self, before: Result) -> list[frozenset[str]]:
        """The names of what it changes, in groups that belong together, the most valuable first."""
        return []

    def without(self, choices: Choices, names: Set[str]) -> Choices:
        """`choices` without those of its `changes`."""
        return self.take_back(choices, names)

    def narrow(self, before: Result, passes: Callable[[Choices], bool]) -> None:
        """Its choices have failed a test that blames no function. It may keep those that pass."""
        return

    def write(self, result: Result) -> Result:
        """`result` with this lever's own section of decisions.txt."""
        return result
