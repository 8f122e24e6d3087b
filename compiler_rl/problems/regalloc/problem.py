"""The base of the eviction and priority problems."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from compiler_rl.advisors.channel import probe
from compiler_rl.advisors.channel.fifo import Query
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.llvm.wire import Header
from compiler_rl.policy import objectives
from compiler_rl.policy.interface import Actor, Policy
from compiler_rl.problems.episode import Play, Rollout, Workspace
from compiler_rl.problems.problem import Problem, Score
from compiler_rl.problems.regalloc import backend, score
from compiler_rl.problems.regalloc.objective import named
from compiler_rl.problems.regalloc.recording import Guard, Recording
from compiler_rl.problems.regalloc.reward import FunctionReward
from compiler_rl.problems.runner import Runner


@dataclasses.dataclass(frozen=True)
class RegisterAllocation(Problem):
    optimisation_levels = cc1.SPEED_LEVELS  # Of a policy that records no objective.
    teacher: ClassVar[Policy]  # Stock clang does not reveal its own choices.
    noise_growth: ClassVar[float]  # See `FunctionReward`.

    objective: str = dataclasses.field(default=objectives.STATIC, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "objective", ",".join(objectives.split(self.objective)))

    @abc.abstractmethod
    def guard(self, actor: Actor, header: Header) -> Guard: ...

    def actor(self, policy: Policy, header: Header, seed: int | None) -> Actor:
        return policy.actor(header, seed)

    def policy_metadata(self) -> dict[str, Any]:
        return {"objective": self.objective}

    def check(self, toolchain: Toolchain, corpora: Sequence[Corpus]) -> None:
        probe.header(toolchain, self.advisor)
        for corpus in corpora:
            named(self.objective).check(corpus)
            first = None
            with contextlib.suppress(InputError):  # Collecting reports that module.
                first, _ = corpus.load(corpus.modules[0])
            if first:
                self._check_module(first)

    def answerer(self, policy: Policy, header: Header) -> Callable[[Query], float]:
        guard = self.guard(self.actor(policy, header, None), header)
        return lambda query: guard.decide(query)[0]

    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        for each in (module, *module.sources):
            self._check_module(each)
        module = dataclasses.replace(module, sources=())  # Their bitcode is the same in any play.
        objective = named(self.objective)
        code = default = backend.prepare(module, objective, workspace, timeout)

        def start(header: Header) -> tuple[Actor, Guard]:
            actor = self.actor(play.policy or self.teacher, header, play.seed)
            return actor, self.guard(actor, header)

        recording = Recording(start)
        if play.policy or play.record:
            allocators = {self.advisor: recording}
            code = backend.generate(
                module, objective, workspace, timeout, default.optimised, allocators
            )
        measurement = code.against(default)
        first = measurement[objective.names[0]]
        return Rollout(
            episodes=recording.episodes(self.action.dtype) if play.record else (),
            measurement=measurement,
            cost=sum(map(first.of, first.measured)),
            object=code.object if play.keep_object else None,
        )

    def reward(self, corpora: Sequence[Corpus], collector: Runner) -> FunctionReward:
        # Only ratios can be averaged over several objectives.
        if self.objective == objectives.STATIC or self.objective not in objectives.NAMES:
            return FunctionReward(self.noise_growth)
        # Bytes are bytes in any program, but a longer profiling run must not give one more say.
        is_speed = self.objective == objectives.SPEED
        units = {
            corpus.name: score.default_total(corpus, collector) / 1e4 if is_speed else 1.0
            for corpus in corpora
        }
        return FunctionReward(self.noise_growth, units)

    def evaluate(self, corpus: Corpus, policy: Policy | None, collector: Runner) -> Score:
        if self.objective == objectives.SIZE:
            return score.measure_size(corpus, policy, collector)
        if self.objective in objectives.NAMES:
            return score.measure(corpus, policy, collector, [self.objective])[self.objective]
        return score.measure_several(corpus, policy, collector, objectives.split(self.objective))

    def _check_module(self, module: Module) -> None:
        if triple := cc1.value_of(module.arguments, "-triple"):
            try:
                self.check_target(triple)
            except InputError as error:
                raise InputError(f"{module.program}/{module.name}: {error}") from None
