"""The base of the eviction and priority problems."""

import abc
import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol

import numpy as np

from compiler_rl.advisors.channel import probe
from compiler_rl.advisors.channel.fifo import Channel, Query
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1, tensors
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor, Policy
from compiler_rl.problems.episode import Episode, Play, Rollout, Workspace
from compiler_rl.problems.problem import Problem
from compiler_rl.problems.regalloc import backend, score
from compiler_rl.problems.regalloc.cost import Costs
from compiler_rl.problems.regalloc.reward import FunctionReward
from compiler_rl.problems.runner import Runner


class Guard(Protocol):
    """Stands between an actor and the allocator, which checks no reply. It serves one module."""

    def decide(self, query: Query) -> tuple[float, float | None]:
        """The reply to send, and the actor's action, which is None if it was not asked."""


@dataclasses.dataclass(frozen=True)
class RegisterAllocation(Problem):
    optimisation_levels = ("-O2", "-O3")
    teacher: ClassVar[Policy]  # Stock clang does not reveal its own choices.
    noise_growth: ClassVar[float]  # See `FunctionReward`.

    @abc.abstractmethod
    def guard(self, actor: Actor, header: Header) -> Guard: ...

    def actor(self, policy: Policy, header: Header, seed: int | None) -> Actor:
        return policy.actor(header, seed)

    def check(self, toolchain: Toolchain, corpora: Sequence[Corpus]) -> None:
        probe.header(toolchain, self.advisor)
        for corpus in corpora:
            if corpus.link_stage:
                raise InputError(
                    f"{corpus.path} is from an LTO build, which allocates registers in the link. "
                    "Extract a corpus from a build without -flto."
                )
            try:
                module, _ = corpus.load(corpus.modules[0])
            except InputError:
                continue  # Collecting reports that module, and checks the others.
            self._check_module(module)

    def answerer(self, policy: Policy, header: Header) -> Callable[[Query], float]:
        guard = self.guard(policy.actor(header), header)
        return lambda query: guard.decide(query)[0]

    def play(self, module: Module, play: Play, workspace: Workspace, timeout: float) -> Rollout:
        self._check_module(module)
        default = backend.prepare(module, workspace, timeout)
        if play.policy is None and not play.record:
            return Rollout(
                measurement=Costs(default.costs, default.costs),
                cost=sum(default.costs.values()),
                object=default.object if play.keep_object else None,
            )
        run = backend.Compile(module, workspace, default.optimised)
        with Channel([self.advisor], workspace.scratch) as channel:
            channel.start([*run.command, *channel.mllvm_flags()], timeout=timeout)
            episodes = self._advise(channel, play)
        costs = run.costs()
        return Rollout(
            episodes=episodes,
            measurement=Costs(costs, default.costs),
            cost=sum(costs.values()),
            object=run.object() if play.keep_object else None,
        )

    def reward(self, corpora: Sequence[Corpus], collector: Runner) -> FunctionReward:
        return FunctionReward(self.noise_growth)

    def evaluate(self, corpus: Corpus, policy: Policy | None, collector: Runner) -> score.CostScore:
        return score.measure(corpus, policy, collector)

    def _check_module(self, module: Module) -> None:
        if triple := cc1.value_of(module.arguments, "-triple"):
            try:
                self.check_target(triple)
            except InputError as error:
                raise InputError(f"{module.program}/{module.name}: {error}") from None

    def _advise(self, channel: Channel, play: Play) -> tuple[Episode, ...]:
        """Answers every query. Gives an episode for each function that had one, if recording."""
        observations, actions = list[bytes](), list[float]()
        steps = collections.defaultdict[str, list[int]](list)
        guard = None
        for query in channel:
            if guard is None:
                actor = self.actor(play.policy or self.teacher, query.header, play.seed)
                guard = self.guard(actor, query.header)
            reply, action = guard.decide(query)
            query.answer(reply)
            if play.record and action is not None:
                steps[query.context].append(len(actions))
                observations.append(query.observation)
                actions.append(action)
        if not actions:
            return ()
        records = tensors.to_records(query.header.features, observations)
        taken, info = np.array(actions, self.action.dtype), actor.policy_info()
        return tuple(
            Episode(
                specs=query.header.features,
                observations=records[rows],
                actions=taken[rows],
                policy_info={name: values[rows] for name, values in info.items()},
                rewards=np.zeros(len(rows), np.float32),
                context=function.removeprefix("\x01"),  # As remarks name it.
            )
            for function, rows in steps.items()
        )
