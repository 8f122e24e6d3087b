"""Compiling or linking one module for the search. It runs on a worker."""

import dataclasses
import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compiler_rl.advisors import inliners
from compiler_rl.advisors.plugin import features as feature_sets
from compiler_rl.advisors.records import Stream
from compiler_rl.binary import elf
from compiler_rl.binary.size import parts
from compiler_rl.binary.size.parts import Part
from compiler_rl.collect import reproducer
from compiler_rl.corpus.corpus import Module
from compiler_rl.credit.features import Features
from compiler_rl.credit.program import Site, Sites
from compiler_rl.errors import ToolError
from compiler_rl.llvm import bitcode, executed, tensors
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy import regret
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.objectives import SIZE, SPEED
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.policy.table import TablePolicy
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.inlining import compilation
from compiler_rl.problems.regalloc import objective
from compiler_rl.search import listing
from compiler_rl.search.listing import Listing
from compiler_rl.search.settings import Protection, Rules
from compiler_rl.storage import cache

_LAST_CALL_BONUS = 15_000  # LLVM takes it off the cost of the only call to a static function.
_TRIAL_GROWTH, _FREED_BYTES = "ir_trial_fitted_growth", "ir_freed_bytes"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trial:
    module: Module
    policy: Policy | None  # Without one, the heuristic decides.
    rules: Rules
    protection: Protection
    timeout: float
    record: bool  # Whether sites and parts are wanted.
    explain: bool = False  # Whether listings are wanted too.
    frames: bool = False
    counts: bool = False  # Whether executed instructions are wanted.
    # The digests of the files that stand in for the optimiser. If empty, they are to be made.
    snapshots: Mapping[str, str] | None = None

    @property
    def is_experiment(self) -> bool:
        """Whether only its sizes matter. Whatever is stored has been built with listings."""
        return bool(self.policy) and not (self.explain or self.counts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Compiled:
    object: bytes  # Of a link, the image.
    frames: dict[str, int]
    seconds: float = 0.0  # Of wall time, also if this comes from the cache.
    mixes: dict[str, executed.Mix] = dataclasses.field(default_factory=dict)
    emits: frozenset[str] = frozenset()  # The functions that an object has machine code for.
    sites: Sites = dataclasses.field(default_factory=dict)
    protected: frozenset[str] = frozenset()  # The callees of the sites that the guard answers.
    listings: tuple[Listing, ...] = ()
    parts: tuple[dict[str, Part], ...] = ()  # Of the object, or of each that LTO generated.
    passed_on: frozenset[str] = frozenset()  # Instead of those, what bitcode leaves to LTO.
    snapshots: dict[str, bytes] = dataclasses.field(default_factory=dict)


def run(trial: Trial, workspace: Workspace) -> tuple[Compiled | str, float]:
    """The result or the cause of the failure, and the CPU time that it took."""
    start = sum(os.times()[:4])
    result: Compiled | str
    try:
        if trial.policy:
            result = _timed(trial, workspace)
        else:
            settings = (trial.rules, trial.protection, trial.record, trial.frames, trial.counts)
            key = ("tune compile", workspace.identity, trial.module.content, settings)
            result = cache.cached(key, lambda: _timed(trial, workspace))
    except ToolError as error:
        result = reproducer.describe(error, trial.module, workspace)
    return result, sum(os.times()[:4]) - start


def _timed(trial: Trial, workspace: Workspace) -> Compiled:
    start = time.monotonic()
    compiled = _compile(trial, workspace)
    return dataclasses.replace(compiled, seconds=time.monotonic() - start)


def _compile(trial: Trial, workspace: Workspace) -> Compiled:
    rules, guesser = trial.rules, _guesser(trial.policy)
    inliner = inliners.of(
        trial.policy,
        exclude=trial.protection.guarded,
        placed=trial.protection.placed,
        skip_hot=rules.skip_hot,
        features=feature_sets.largest(rules.features, inliners.features_of(guesser)),
        record=trial.record and trial.snapshots is None,
    )
    folder, more = workspace.scratch / "snapshots", dict[str, object]()
    counting = objective.named(SPEED if trial.counts else SIZE)
    flags = counting.flags
    if trial.snapshots is not None:
        folder.mkdir()
        for name, digest in trial.snapshots.items():
            (folder / name).symlink_to(workspace.paths[digest])
        more["snapshots"] = folder
    if trial.is_experiment:
        more["strip_debug"] = True
        flags = flags._replace(link=(*flags.link, "--disable-verify"))
    if settings := inliner.settings:
        inliner = inliner._replace(settings=lambda: {**settings(), **more})
    output = compilation.run(
        trial.module,
        inliner._replace(explain=trial.explain) if trial.record or trial.policy else None,
        workspace,
        trial.timeout,
        vocabulary=rules.vocabulary,
        frames=trial.frames,
        remark_passes=counting.remark_passes,
        flags=flags,
    )
    is_object = output.content.startswith(elf.MAGIC)
    emits = elf.Elf(output.content).function_names() if is_object else ()
    compiled = Compiled(
        object=output.content,
        frames=output.frames,
        mixes=executed.mixes(output.remarks),
        emits=frozenset(map(source_name, emits)),
        snapshots={} if trial.snapshots else {e.name: e.read_bytes() for e in folder.glob("*")},
    )
    if not trial.record:
        return compiled
    listings = tuple(map(listing.of, output.streams)) if trial.explain else ()
    steps = [step for each in output.streams for step in each.decisions]
    protected = frozenset(source_name(step.callee) for step in steps if step.protected)
    compiled = dataclasses.replace(
        compiled, sites=_sites(output.streams, guesser), protected=protected, listings=listings
    )
    if not is_object:
        (path := workspace.scratch / "module.bc").write_bytes(output.content)
        defined = bitcode.defined_names(workspace.toolchain, path)
        return dataclasses.replace(compiled, passed_on=frozenset(map(source_name, defined)))
    known = {name for step in steps for name in step[:2]}
    objects = output.lto_objects if trial.module.link else [output.content]
    return dataclasses.replace(compiled, parts=tuple(parts.read(each, known) for each in objects))


def _guesser(policy: Policy | None) -> PortablePolicy | None:
    """The network, if it scores regret and decides every call, so that its features are free."""
    if isinstance(policy, TablePolicy) and regret.is_scored_by(policy.metadata):
        return None if policy.table else policy.network
    return None


def _sites(streams: Sequence[Stream], guesser: PortablePolicy | None) -> Sites:
    sites: dict[str, list[Site]] = {}
    for stream in streams:
        features = Features(stream.header, stream.observations)
        records = tensors.to_records(stream.header.features, [stream.observations])
        growths, guesses = _growth(records).tolist(), _guesses(records, guesser)
        for number, (step, growth) in enumerate(zip(stream.decisions, growths, strict=True)):
            caller, callee = (sys.intern(source_name(name)) for name in step[:2])
            if callee:
                is_fixed = step.unnamed or step.protected
                site = Site(
                    callee, step.answer, growth, is_fixed, features, number, *guesses[number]
                )
                sites.setdefault(caller, []).append(site)
    return {caller: tuple(each) for caller, each in sites.items()}


def _guesses(features: np.ndarray, guesser: PortablePolicy | None) -> Sequence[tuple[Any, ...]]:
    """By decision, the last fields of its `Site`."""
    if not (guesser and _FREED_BYTES in (features.dtype.names or ())):
        return [()] * len(features)
    regrets = regret.expected(guesser.outputs(guesser.normaliser(features))).tolist()
    return [*zip(map(tuple, regrets), (features[_FREED_BYTES][:, 0] > 0).tolist(), strict=True)]


def _growth(features: np.ndarray) -> np.ndarray:
    """What trial inlining says, or else a line fitted to sizes in Lua, Box2D and marisa."""
    if _TRIAL_GROWTH in (features.dtype.names or ()):
        return features[_TRIAL_GROWTH][:, 0]
    cost, calls = (features[name][:, 0] for name in ("cost_estimate", "call_penalty"))
    cost = np.where(cost < -_LAST_CALL_BONUS // 2, cost + _LAST_CALL_BONUS, cost)
    return (0.7 * cost - 0.3 * calls + 8).round().astype(int)
