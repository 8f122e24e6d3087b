"""The eviction and priority environments. An episode is one function."""

import dataclasses
from collections.abc import Callable

import numpy as np

from compiler_rl.advisors.channel.fifo import Query
from compiler_rl.collect import reproducer
from compiler_rl.environment.base import CompilerEnv, Subject
from compiler_rl.environment.dialogue import Ask, Outcome, Question
from compiler_rl.environment.isolation import isolated
from compiler_rl.environment.program import Program
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Action, Actor
from compiler_rl.problems.episode import ModuleResult
from compiler_rl.problems.regalloc import backend, objective
from compiler_rl.problems.regalloc.eviction import RegallocEviction
from compiler_rl.problems.regalloc.priority import RegallocPriority
from compiler_rl.problems.regalloc.problem import RegisterAllocation


class EvictionEnv(CompilerEnv):
    kind = RegallocEviction

    def _new_player(self, program: Program) -> "_Player":
        return _Player(program)

    def action_masks(self) -> np.ndarray:
        """The present observation's mask, under the name that sb3-contrib asks for."""
        return self._observations.read(self._last)["mask"].astype(bool)


class PriorityEnv(CompilerEnv):
    kind = RegallocPriority

    def _new_player(self, program: Program) -> "_Player":
        return _Player(program)


class _Player:
    def __init__(self, program: Program) -> None:
        assert isinstance(program.problem, RegisterAllocation)
        self._program, self._problem = program, program.problem
        self._objective = objective.named(self._problem.objective)
        if len(self._objective.names) > 1:
            raise InputError(
                f"An environment has one reward, so choose one of {self._problem.objective}."
            )

    def note(self, default: ModuleResult) -> None:
        """A function's cost does not depend on other modules."""

    def play(self, subject: Subject, ask: Ask) -> Outcome:
        module, paths = self._program.corpus.load(subject.module)
        function, timeout = subject.function, self._program.collector.timeout
        allocator = _Allocator(self._problem, function, ask)
        allocators = {self._problem.advisor: allocator}
        with self._program.executor.workspace(paths) as workspace:
            run = (module, self._objective, workspace, timeout)
            try:
                default = backend.prepare(*run)
                alone = isolated(function, default, *run)
                if alone:
                    code = backend.generate(*run, alone, allocators)
                if not allocator.steps:
                    code = backend.generate(*run, default.optimised, allocators)
            except ToolError as error:
                return Outcome(failure=reproducer.describe(error, module, workspace))
        (costs,) = code.against(default).values()
        saved = float(costs.default.get(function, 0) - costs.of(function))
        return Outcome(saved, tuple(saved / allocator.steps for _ in range(allocator.steps)))


@dataclasses.dataclass
class _Allocator:
    """Gives the queries of one function to the agent, and all others to the teacher."""

    problem: RegisterAllocation
    function: str
    ask: Ask
    steps: int = 0

    def __call__(self, header: Header) -> Callable[[Query], float]:
        teacher = self.problem.teacher.actor(header)
        others = self.problem.guard(teacher, header)
        own = self.problem.guard(_Agent(self._count_and_ask, teacher, self.problem.action), header)
        names = (self.function, f"\x01{self.function}")  # The second is for an `asm` label.
        return lambda query: (own if query.context in names else others).decide(query)[0]

    def _count_and_ask(self, question: Question) -> float:
        self.steps += 1
        return self.ask(question)


@dataclasses.dataclass(frozen=True)
class _Agent:
    ask: Ask
    teacher: Actor
    action: Action

    def act(self, observation: bytes) -> float:
        taught = self.teacher.act(observation)
        default = taught if self.action.is_discrete else self.action.to_unit(np.array([taught]))
        return self.ask(Question(observation, {"default": default}))

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}
