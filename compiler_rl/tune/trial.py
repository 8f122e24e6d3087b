"""Compiling or linking one module for the search. It runs on a worker."""

import dataclasses
import os
import sys

import numpy as np

from compiler_rl.collect import task
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.wire import Header
from compiler_rl.policy.tuned import Chain
from compiler_rl.problems.episode import Episode, Rollout, Workspace
from compiler_rl.tune.program import Outcome, Site
from compiler_rl.tune.symbols import Emitted, Object

_LAST_CALL_BONUS = 15_000  # LLVM takes it off the cost of the only call to a static function.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Compiled:
    outcome: Outcome
    decisions: dict[int, bool]  # By key, as a tuned policy stores them.
    frames: dict[str, int]
    object: bytes
    cpu_seconds: float


def run(work: task.Task, workspace: Workspace) -> Compiled | str:
    """The task's one play, which records and keeps its object, or the cause of its failure."""
    start = sum(os.times()[:4])
    result = task.run(work, workspace)
    if result.failure:
        return result.failure
    (rollout,) = result.rollouts
    assert rollout.object
    measured, sites = rollout.measurement, _sites(rollout)
    if rollout.object.startswith(b"\x7fELF"):
        known = {*sites, *(site.callee for each in sites.values() for site in each)}
        outcome = Outcome(sites, _by_source_name(Object(rollout.object).emitted(known)))
    else:
        outcome = Outcome(sites, {}, frozenset(map(source_name, measured.functions)))
    return Compiled(
        outcome=outcome,
        decisions=_decisions(rollout.episodes[0], measured.streams) if rollout.episodes else {},
        frames={source_name(name): size for name, size in measured.frames.items()},
        object=rollout.object,
        cpu_seconds=sum(os.times()[:4]) - start,
    )


def function_names(linked: Compiled) -> set[str]:
    return set(map(source_name, Object(linked.object).function_names()))


def _sites(rollout: Rollout) -> dict[str, tuple[Site, ...]]:
    if not rollout.episodes:
        return {}
    (episode,) = rollout.episodes
    nameless = [("", "")] * len(episode)
    beforehand = episode.policy_info["site"].tolist() if episode.policy_info else nameless
    afterwards = rollout.measurement.credit.sites or nameless
    sites: dict[str, list[Site]] = {}
    for first, second, inlined, growth in zip(
        beforehand, afterwards, episode.actions.tolist(), _growth(episode).tolist(), strict=True
    ):
        caller, callee = (sys.intern(source_name(name)) for name in (first if first[1] else second))
        if callee:
            sites.setdefault(caller, []).append(Site(callee, bool(inlined), growth, not first[1]))
    return {caller: tuple(each) for caller, each in sites.items()}


def _growth(episode: Episode) -> np.ndarray:
    """A line fitted to function sizes in Lua, Box2D and marisa. Measurements soon correct it."""
    cost, calls = (episode.observations[name][:, 0] for name in ("cost_estimate", "call_penalty"))
    cost = np.where(cost < -_LAST_CALL_BONUS // 2, cost + _LAST_CALL_BONUS, cost)
    return (0.7 * cost - 0.3 * calls + 8).round().astype(int)


def _decisions(episode: Episode, streams: tuple[int, ...]) -> dict[int, bool]:
    # Where the guard overruled an answer it will do so again, so the answer is what is stored.
    answers = episode.policy_info.get("answer", episode.actions).astype(bool).tolist()
    keys = []
    for observations in np.split(episode.observations, np.cumsum(streams)[:-1]):
        chain = Chain(Header(episode.specs))
        keys += [chain.key(row.tobytes()) for row in observations]
    return dict(zip(keys, answers, strict=True))


def _by_source_name(functions: dict[str, Emitted]) -> dict[str, Emitted]:
    merged: dict[str, Emitted] = {}
    for symbol, function in functions.items():
        name = sys.intern(source_name(symbol))
        others = merged[name].size if name in merged else 0
        merged[name] = function._replace(size=function.size + others)
    return merged
