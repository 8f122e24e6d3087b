"""Compiling one module while a policy, or the heuristic, makes its inlining decisions."""

import dataclasses
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_rl.corpus.corpus import Module
from compiler_rl.llvm import probe, process, remarks, tensors
from compiler_rl.llvm.channel import INLINER, Channel, mllvm
from compiler_rl.llvm.elf import Elf
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.interface import Actor, Policy
from compiler_rl.problems.episode import Episode, Play, Rollout, Workspace
from compiler_rl.problems.inlining.credit import Credit, Measurement, trace_credit


def play(module: Module, how: Play, workspace: Workspace, timeout: float) -> Rollout:
    output, records = workspace.scratch / "module.o", workspace.scratch / "remarks.yaml"
    command = workspace.command(module, output)
    episode, credit = None, None
    if how.policy is None and not how.record:
        process.run(command, timeout=timeout)
    elif not how.record:
        assert how.policy
        _advise(command, how.policy, how.seed, workspace.scratch, timeout)
    else:
        command += remarks.record_flags(records, "inline-ml")
        if how.policy is None:
            episode = _follow_default(command, workspace, timeout)
        else:
            episode = _advise(command, how.policy, how.seed, workspace.scratch, timeout)
    if episode:
        sites = remarks.call_sites(records)
        # A forced inlining has a remark and no decision; then the names cannot be trusted.
        credit = trace_credit(sites) if len(sites) == len(episode) else Credit.unknown()
    code = output.read_bytes()
    elf = Elf(code)
    return Rollout(
        episodes=(episode,) if episode else (),
        measurement=Measurement(elf.sizes().text, elf.functions(), credit),
        object=code if how.keep_object else None,
    )


def _advise(
    command: Sequence[str], policy: Policy, seed: int | None, folder: Path, timeout: float
) -> Episode | None:
    observations, actions = [], []
    actor: Actor | None = None
    with Channel([INLINER], folder) as channel:
        channel.start([*command, *channel.mllvm_flags()], timeout=timeout)
        for query in channel:
            actor = actor or policy.actor(query.header, seed)
            action = actor.act(query.observation)
            query.answer(action)
            observations.append(query.observation)
            actions.append(action)
    if actor is None:
        return None
    return Episode(
        specs=query.header.features,
        observations=tensors.to_records(query.header.features, observations),
        actions=np.array(actions, np.int64),
        policy_info=actor.policy_info(),
        rewards=np.zeros(len(actions), np.float32),
    )


def _follow_default(command: list[str], workspace: Workspace, timeout: float) -> Episode | None:
    """The heuristic's own decisions, with the features that a policy would have seen."""
    sound = probe.reports_default(workspace.toolchain)
    teacher = _Echo(probe.DEFAULT_FEATURE if sound else probe.OVERWRITTEN_FEATURE)
    labelled = [*command, *mllvm(probe.INCLUDE_DEFAULT)]
    episode = _advise(labelled, teacher, None, workspace.scratch, timeout)
    if episode is None:
        return None
    if not sound:  # The label took a feature's place, so the true features need a second compile.
        return _advise(command, Script(episode.actions.tolist()), None, workspace.scratch, timeout)
    specs = tuple(spec for spec in episode.specs if spec.name != probe.DEFAULT_FEATURE)
    fields = episode.observations[[spec.name for spec in specs]]
    return dataclasses.replace(
        episode, specs=specs, observations=fields.astype(tensors.record_type(specs))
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
    """Gives `decisions` in order, and then says no."""

    problem = "inlining"

    def __init__(self, decisions: Sequence[int]) -> None:
        self.metadata: dict[str, object] = {}
        self._decisions = decisions
        self._remaining = iter(decisions)

    def actor(self, header: Header, seed: int | None = None) -> Actor:
        return Script(self._decisions)

    def act(self, observation: bytes) -> float:
        return next(self._remaining, 0)

    def policy_info(self) -> dict[str, np.ndarray]:
        return {}
