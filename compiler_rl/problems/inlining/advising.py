"""One run of clang or lld in which a policy makes the inlining decisions."""

import copy
import dataclasses
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compiler_rl.advisors.channel import probe, twin
from compiler_rl.advisors.channel.fifo import INLINER, Channel
from compiler_rl.advisors.channel.guard import Guard
from compiler_rl.llvm import tensors
from compiler_rl.llvm.options import mllvm
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor, Policy
from compiler_rl.problems.episode import Episode
from compiler_rl.storage import cache

# The compiles in which this process has found nothing to protect. They are not searched again.
_unprotected: set[int] = set()


class Decisions(NamedTuple):
    episode: Episode
    streams: tuple[int, ...]  # How many each module took; a ThinLTO link has several.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Run:
    job: twin.Job
    outputs: tuple[str, ...]  # The flags that name what it writes.
    options: tuple[str, ...]  # LLVM's, for the policy's features.
    identity: tuple[object, ...]  # Equal for jobs that compile alike.
    exclude: tuple[str, ...]
    toolchain: Toolchain
    folder: Path

    def advise(self, policy: Policy, seed: int | None) -> Decisions | None:
        """Lets `policy` decide wherever the guard does.

        The actors of a policy with `needs_names` get `visit(caller, callee)` before each `act`.
        """
        naming = getattr(policy, "needs_names", False)
        key = hash((self.identity, self.exclude))
        if naming and not self.job.is_link and probe.reports_default(self.toolchain):
            # With nothing to protect, the compile can name its sites itself and spare the twin.
            if key in _unprotected or not self._has_protected():
                _unprotected.add(key)
                return _unlabelled(self._serve(policy, seed, flags=twin.naming_flags()))
        elif key in _unprotected and not naming:
            return self._serve(policy, seed)
        with self._guard(naming) as guard:
            decisions = self._serve(policy, seed, guard)
        if not guard.found_protected:
            _unprotected.add(key)
        return decisions

    def follow_default(self) -> Decisions | None:
        """The heuristic's own decisions, with the features that a policy would have seen."""
        sound = probe.reports_default(self.toolchain)
        teacher = _Echo(probe.DEFAULT_FEATURE if sound else probe.OVERWRITTEN_FEATURE)
        decisions = self._serve(teacher, None, flags=mllvm(probe.INCLUDE_DEFAULT))
        if decisions and not sound:  # The label took a feature's place, so compile once more.
            return self._serve(Script(decisions.episode.actions.tolist()), None)
        return _unlabelled(decisions)

    def _guard(self, naming: bool = False) -> Guard:
        key = ("default decisions", self.toolchain.identity, self.identity)
        return Guard(
            self.folder,
            lambda stream: self.job,
            exclude=self.exclude,
            demangler=lambda: self.toolchain.tool("llvm-cxxfilt"),
            always_name=naming,
            default_decisions=lambda job: cache.cached(key, lambda: twin.default_decisions(job)),
        )

    def _has_protected(self) -> bool:
        """Finds out from a compile that is given up at its first decision."""
        with self._guard() as guard, Channel([INLINER], self.folder) as channel:
            self._start(channel, mllvm(*guard.options()))
            for query in channel:
                guard.enter_module(query.stream)
                break
        return guard.found_protected

    def _start(self, channel: Channel, flags: Sequence[str]) -> None:
        advisor = [*self.job.advisor_flags, *mllvm(*self.options, *channel.options())]
        channel.start(
            [*self.job.command, *self.outputs, *flags, *advisor],
            timeout=self.job.timeout,
            cwd=self.job.directory,
        )

    def _serve(
        self,
        policy: Policy,
        seed: int | None,
        guard: Guard | None = None,
        flags: Sequence[str] = (),
    ) -> Decisions | None:
        policy = copy.copy(policy)  # A `Script` keeps its place from one stream to the next.
        naming = getattr(policy, "needs_names", False)
        observations, actions = list[bytes](), list[float]()
        actors: list[Any] = []
        starts, stream = [], -1
        with Channel([INLINER], self.folder) as channel:
            self._start(channel, [*flags, *mllvm(*guard.options() if guard else ())])
            for query in channel:
                if query.stream != stream:
                    stream = query.stream
                    own_seed = None if seed is None else seed + len(actors)
                    actors.append(policy.actor(query.header, own_seed))
                    starts.append(len(actions))
                    if guard:
                        guard.enter_module(stream)
                site = guard.site(query) if guard else None
                if naming:
                    site = site if guard else twin.last_site(channel.take_stderr())
                    actors[-1].visit(*site or ("", ""))
                action = actors[-1].act(query.observation)
                action = guard.permit(action) if guard else action
                query.answer(action)
                observations.append(query.observation)
                actions.append(action)
        if not actions:
            return None
        infos = [actor.policy_info() for actor in actors]
        episode = Episode(
            specs=query.header.features,
            observations=tensors.to_records(query.header.features, observations),
            actions=np.array(actions, np.int64),
            policy_info={name: np.concatenate([each[name] for each in infos]) for name in infos[0]},
            rewards=np.zeros(len(actions), np.float32),
        )
        return Decisions(episode, tuple(np.diff([*starts, len(actions)]).tolist()))


def _unlabelled(decisions: Decisions | None) -> Decisions | None:
    if decisions is None:
        return None
    episode = decisions.episode
    specs = tuple(spec for spec in episode.specs if spec.name != probe.DEFAULT_FEATURE)
    fields = episode.observations[[spec.name for spec in specs]].astype(tensors.record_type(specs))
    return decisions._replace(
        episode=dataclasses.replace(episode, specs=specs, observations=fields)
    )


class _Echo:
    """Answers with the value of `feature`."""

    problem = "inlining"

    def __init__(self, feature: str) -> None:
        self.metadata: dict[str, object] = {}
        self._feature = feature
        self._offset = 0

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        self._offset = header.offsets[self._feature]
        return self

    def act(self, observation: bytes) -> float:
        return struct.unpack_from("q", observation, self._offset)[0]

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}


class Script:
    """Gives `decisions` in order, through all the streams of a run, and then says no."""

    problem = "inlining"

    def __init__(self, decisions: Sequence[int]) -> None:
        self.metadata: dict[str, object] = {}
        self._decisions = decisions
        self._given = 0

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        return self

    def act(self, observation: bytes) -> float:
        self._given += 1
        return self._decisions[self._given - 1] if self._given <= len(self._decisions) else 0

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}
