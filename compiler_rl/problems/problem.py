"""What the collector, the training loop and `evaluate` ask of a problem."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

from compiler_rl.advisors.channel.fifo import Advisor, Query
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Action, Policy
from compiler_rl.problems.episode import Episode, ModuleResult, Play, Rollout, Workspace
from compiler_rl.problems.runner import Runner
from compiler_rl.storage.archive import Arrays


class Reward(Protocol):
    """Turns measurements into rewards. It lives beside the learner, and may learn as it goes."""

    def assign(self, result: ModuleResult) -> list[Episode]:
        """The episodes of `result`, each rewarded against the other rollouts of its module."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


RewardFactory = Callable[[Sequence[Corpus], Runner], Reward]


@runtime_checkable
class PreparedReward(Reward, Protocol):
    """A reward that leaves part of its work to the workers, so that a learner can feed more."""

    def preparation(self, program: str, module: str) -> Callable[[ModuleResult], ModuleResult]:
        """A function that can be pickled. A worker applies it to its result for this module."""


class Score(Protocol):
    """How a policy did on one program, against the default heuristic."""

    @property
    def name(self) -> str: ...

    @property
    def gain(self) -> float:
        """The share of the default's cost that the policy saves."""

    @property
    def failures(self) -> dict[str, str]:
        """The cause, by module. These modules count at their default cost."""

    def row(self) -> dict[str, str]:
        """The cells of the `evaluate` table, by column heading."""

    def as_json(self) -> dict[str, Any]: ...


@dataclasses.dataclass(frozen=True)
class Problem(abc.ABC):
    """A subclass's fields are its settings, which gin fills in and every task carries."""

    name: ClassVar[str]
    advisor: ClassVar[Advisor]  # LLVM's own, if it has one for the problem.
    action: ClassVar[Action]
    optimisation_levels: ClassVar[tuple[str, ...]]  # The compiles that its policies are for.
    teacher_is_default: ClassVar[bool] = False  # Whether a recorded play can be plain clang's.

    def policy_metadata(self) -> dict[str, Any]:
        """What a policy trained under these settings must carry to be used without them."""
        return {}

    def offers(self, feature: str) -> bool:
        """Whether a new policy may read `feature`. A teacher's episodes can have more."""
        return True

    def rules(self) -> dict[str, Policy]:
        """The written policies that `Training.teacher` can name."""
        return {}

    @abc.abstractmethod
    def check(self, toolchain: Toolchain, corpora: Sequence[Corpus]) -> None:
        """Raises `InputError` if this clang or these programs cannot do it."""

    @abc.abstractmethod
    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        """Compiles `module`, on a worker. Raises `ToolError` if the compiler fails."""

    def explore(self, plays: Sequence[Play]) -> Sequence[Play]:
        """What training plays of a module when a learner asks for `plays`."""
        return plays

    def variations(
        self,
        first: Rollout,
        module: Module,
        plays: Sequence[Play],
        workspace: Workspace,
        timeout: float,
    ) -> Iterator[Rollout]:
        """As `play`, for those that `explore` has made variations of `first`."""
        raise NotImplementedError

    @abc.abstractmethod
    def reward(self, corpora: Sequence[Corpus], collector: Runner) -> Reward: ...

    @abc.abstractmethod
    def evaluate(self, corpus: Corpus, policy: Policy | None, collector: Runner) -> Score:
        """Scores the greedy `policy` on all of `corpus`."""

    def gain_on_part(
        self, corpus: Corpus, part: Sequence[str], policy: Policy, collector: Runner
    ) -> float:
        """The gain on some of the modules of `corpus`, here as a program of their own."""
        apart = {**corpus.description, "has_link": False}
        own = dataclasses.replace(corpus, modules=tuple(part), description=apart)
        return self.evaluate(own, policy, collector).gain

    def check_target(self, triple: str) -> None:  # noqa: B027
        """Raises `InputError` if the advisor cannot safely be used for this target."""

    def answerer(self, policy: Policy, header: Header) -> Callable[[Query], float]:
        """Gives the greedy `policy`'s replies for one module of a real build.

        A problem overrides this if the compiler must be shielded from some replies.
        """
        actor = policy.actor(header)
        return lambda query: actor.act(query.observation)


def no_decisions(problem: Problem) -> InputError:
    return InputError(
        f"The compiler asked for no {problem.name} decision in any module. Extract the corpus "
        f"from a build with {' or '.join(problem.optimisation_levels)}."
    )
