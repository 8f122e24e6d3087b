"""The inlining environment. An episode is a module, or under LTO the whole program."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compiler_rl.advisors.channel.guard import DefaultBuild
from compiler_rl.advisors.records import Decision
from compiler_rl.binary.size.placement import Placement
from compiler_rl.environment.base import CompilerEnv, Subject
from compiler_rl.environment.dialogue import Ask, Outcome, Question
from compiler_rl.environment.program import Program
from compiler_rl.llvm.remarks import CallSite
from compiler_rl.llvm.wire import Header
from compiler_rl.problems.episode import ModuleResult, Play
from compiler_rl.problems.inlining import Inlining, census, image
from compiler_rl.problems.inlining.reward import LinkAwareReward


class InliningEnv(CompilerEnv):
    kind = Inlining

    def _new_player(self, program: Program) -> "_Player":
        return _Player(program)


class _Player:
    def __init__(self, program: Program) -> None:
        self._program, self._census = program, _DefaultCensus()
        corpus = program.corpus
        found = {} if corpus.link_stage else image.placements(corpus, program.collector)
        self._placements = {(corpus.name, module): each for module, each in found.items()}
        self._reward = LinkAwareReward(self._placements, self._census)

    def note(self, default: ModuleResult) -> None:
        measurement = default.rollouts[0].measurement
        if not measurement.image:
            placement = self._placements.get((default.program, default.name), Placement())
            costs = measurement.costs(placement, measurement.names)
            held = [name for name, cost in costs.items() if cost.mergeable and cost.size]
            self._census.add(default.label, census.keys(default.program, held))

    def play(self, subject: Subject, ask: Ask) -> Outcome:
        default = self._program.compile(subject.module, Play())
        if default.failure:
            return Outcome(failure=default.failure)
        agent = _Agent(ask, default.rollouts[0].measurement.decisions)
        own = self._program.compile(subject.module, Play(policy=agent))
        if own.failure or not own.rollouts[0].episodes:
            return Outcome(failure=own.failure)
        both = ModuleResult(
            program=own.program, name=own.name, rollouts=(*own.rollouts, *default.rollouts)
        )
        played, usual = self._reward.assign(both)
        return Outcome(usual.cost - played.cost, tuple(played.rewards.tolist()))


class _DefaultCensus(census.Census):
    """A census that stays as the default build has it, so no reward depends on earlier episodes."""

    def __init__(self) -> None:
        super().__init__()
        self._own: dict[str, frozenset[int]] = {}
        self._copies = collections.Counter[int]()

    def add(self, module: str, keys: np.ndarray) -> None:
        self._own[module] = frozenset(keys.tolist())
        self._copies.update(self._own[module])

    def weigh(self, module: str, keys: np.ndarray, held: np.ndarray) -> np.ndarray:
        own, copies = self._own.get(module, frozenset()), self._copies
        shares = [1 / copies[key] if key in own else key not in copies for key in keys.tolist()]
        return np.array(shares, float)


class _Agent:
    """The agent as a policy, and as the actor of each of its modules."""

    problem = Inlining.name
    needs_names = True

    def __init__(self, ask: Ask, usual: Sequence[Decision]) -> None:
        self.metadata: Mapping[str, Any] = {}
        self._ask, self._usual = ask, usual
        self._site = ("", "")
        self._default: bool | None = None
        self._default_build: DefaultBuild | None = None
        self._seen = collections.Counter[tuple[str, str]]()

    def actor(self, header: Header, seed: int | None = None) -> "_Agent":
        return self

    def visit(self, caller: str, callee: str) -> None:
        self._site, self._default = (caller, callee), None

    def hear_default(self, default: bool) -> None:
        self._default = default

    def act(self, observation: bytes) -> float:
        default = self._look_up_default() if self._default is None else self._default
        info = {"caller": self._site[0], "callee": self._site[1], "default": int(default)}
        return self._ask(Question(observation, info))

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}

    def _look_up_default(self) -> bool:
        """The channel does not tell the heuristic's answer, so it comes from the default build."""
        if not self._default_build:
            sites = [CallSite(each.caller, each.callee, each.answer) for each in self._usual]
            self._default_build = DefaultBuild(sites)
        self._seen[self._site] += 1
        return self._default_build.inlines(*self._site, self._seen[self._site] - 1)
