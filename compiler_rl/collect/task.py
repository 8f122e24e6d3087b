"""The unit of work: several plays of one module. It runs on a worker."""

import dataclasses
import hashlib
import os
from collections.abc import Callable

from compiler_rl.collect import reproducer
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.problems.episode import ModuleResult, Play, Rollout, Workspace
from compiler_rl.problems.problem import Problem
from compiler_rl.storage import cache


@dataclasses.dataclass(frozen=True)
class Task:
    id: str
    problem: Problem
    module: Module
    plays: tuple[Play, ...]
    timeout: float  # Seconds, for each compile.
    prepare: Callable[[ModuleResult], ModuleResult] | None = None  # See `PreparedReward`.


def derive_seed(*parts: object) -> int:
    """A seed that depends on `parts` and on nothing else, such as the order in which tasks run."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:8], "little") >> 1


def run(task: Task, workspace: Workspace) -> ModuleResult:
    start = os.times()
    result = ModuleResult(program=task.module.program, name=task.module.name)
    try:
        rollouts = [_played(task, play, workspace) for play in task.plays if not play.varies]
        if varied := task.plays[len(rollouts) :]:
            arguments = (task.module, varied, workspace, task.timeout)
            rollouts += task.problem.variations(rollouts[0], *arguments)
        labelled = (_labelled(task, *each) for each in enumerate(rollouts))
        result = dataclasses.replace(result, rollouts=tuple(labelled))
        result = task.prepare(result) if task.prepare else result
    except ToolError as error:
        failure = reproducer.describe(error, task.module, workspace)
        result = dataclasses.replace(result, rollouts=(), failure=failure)
    end = os.times()
    return dataclasses.replace(
        result,
        compiler_seconds=sum(end[2:4]) - sum(start[2:4]),
        worker_seconds=sum(end[:2]) - sum(start[:2]),
    )


def _played(task: Task, play: Play, workspace: Workspace) -> Rollout:
    def compile_it() -> Rollout:
        return task.problem.play(task.module, play, workspace, task.timeout)

    if play.policy is not None:
        return compile_it()
    unlabelled = dataclasses.replace(play, version=0, tag=0)
    key = (workspace.identity, task.problem, task.module.content, unlabelled)
    return cache.cached(key, compile_it)


def _labelled(task: Task, index: int, rollout: Rollout) -> Rollout:
    play, module = task.plays[index], task.module
    episodes = tuple(
        dataclasses.replace(
            episode,
            module=f"{module.program}/{module.name}",
            rollout=index,
            policy_version=play.version,
            tag=play.tag,
            task=task.id,
        )
        for episode in rollout.episodes
    )
    return dataclasses.replace(rollout, episodes=episodes)
