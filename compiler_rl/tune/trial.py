"""Compiling or linking one module for the search. It runs on a worker."""

import dataclasses
import os
import sys
import time
from collections.abc import Sequence

import numpy as np

from compiler_rl.advisors.records import Stream
from compiler_rl.collect import reproducer
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import bitcode, elf, tensors
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy.table import TablePolicy
from compiler_rl.policy.tuned import Chain
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.inlining import Inlining, compilation
from compiler_rl.problems.size import parts
from compiler_rl.problems.size.parts import Part
from compiler_rl.storage import cache
from compiler_rl.tune.program import Site, Sites

_LAST_CALL_BONUS = 15_000  # LLVM takes it off the cost of the only call to a static function.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trial:
    module: Module
    policy: TablePolicy | None  # Without one, the heuristic decides.
    problem: Inlining
    timeout: float
    record: bool  # If not, only `object` and `frames` are wanted.
    frames: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Compiled:
    object: bytes  # Of a link, the image.
    frames: dict[str, int]
    seconds: float = 0.0  # Of wall time, also if this comes from the cache.
    sites: Sites = dataclasses.field(default_factory=dict)
    decisions: dict[int, bool] = dataclasses.field(default_factory=dict)  # By key, to be stored.
    parts: tuple[dict[str, Part], ...] = ()  # Of the object, or of each that LTO generated.
    passed_on: frozenset[str] = frozenset()  # Instead of those, what bitcode leaves to LTO.


def run(trial: Trial, workspace: Workspace) -> tuple[Compiled | str, float]:
    """The result or the cause of the failure, and the CPU time that it took."""
    start = sum(os.times()[:4])
    result: Compiled | str
    try:
        if trial.policy:
            result = _timed(trial, workspace)
        else:
            settings = (trial.problem, trial.record, trial.frames)
            key = ("tune trial", workspace.identity, trial.module.content, settings)
            result = cache.cached(key, lambda: _timed(trial, workspace))
    except ToolError as error:
        result = reproducer.describe(error, trial.module, workspace)
    return result, sum(os.times()[:4]) - start


def _timed(trial: Trial, workspace: Workspace) -> Compiled:
    start = time.monotonic()
    compiled = _compile(trial, workspace)
    return dataclasses.replace(compiled, seconds=time.monotonic() - start)


def _compile(trial: Trial, workspace: Workspace) -> Compiled:
    inliner = trial.problem.inliner(trial.policy, record=True)
    output = compilation.run(
        trial.module,
        inliner if trial.record else None,
        workspace,
        trial.timeout,
        vocabulary=trial.problem.vocabulary,
        frames=trial.frames,
    )
    compiled = Compiled(object=output.content, frames=output.frames)
    if not trial.record:
        return compiled
    compiled = dataclasses.replace(
        compiled, sites=_sites(output.streams), decisions=_decisions(output.streams)
    )
    if not output.content.startswith(elf.MAGIC):
        (path := workspace.scratch / "module.bc").write_bytes(output.content)
        defined = bitcode.defined_names(workspace.toolchain, path)
        return dataclasses.replace(compiled, passed_on=frozenset(map(source_name, defined)))
    known = {name for each in output.streams for step in each.decisions for name in step[:2]}
    objects = output.lto_objects if trial.module.link else [output.content]
    return dataclasses.replace(compiled, parts=tuple(parts.read(each, known) for each in objects))


def _sites(streams: Sequence[Stream]) -> Sites:
    sites: dict[str, list[Site]] = {}
    for stream in streams:
        for step, growth in zip(stream.decisions, _growth(stream).tolist(), strict=True):
            caller, callee = (sys.intern(source_name(name)) for name in step[:2])
            if callee:
                sites.setdefault(caller, []).append(Site(callee, step.answer, growth, step.unnamed))
    return {caller: tuple(each) for caller, each in sites.items()}


def _growth(stream: Stream) -> np.ndarray:
    """A line fitted to function sizes in Lua, Box2D and marisa. Measurements soon correct it."""
    features = tensors.to_records(stream.header.features, [stream.observations])
    cost, calls = (features[name][:, 0] for name in ("cost_estimate", "call_penalty"))
    cost = np.where(cost < -_LAST_CALL_BONUS // 2, cost + _LAST_CALL_BONUS, cost)
    return (0.7 * cost - 0.3 * calls + 8).round().astype(int)


def _decisions(streams: Sequence[Stream]) -> dict[int, bool]:
    # Where the guard overruled a wish it will do so again, so the wish is what is stored.
    decisions = {}
    for stream in streams:
        chain, size = Chain(stream.header), stream.header.observation_bytes
        for index, step in enumerate(stream.decisions):
            decisions[chain.key(stream.observations[index * size : (index + 1) * size])] = step.wish
    return decisions
