"""One play of the inlining problem: a compile, a link or both, as an episode and a measurement."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping

import numpy as np

from compiler_rl.advisors.records import Decision
from compiler_rl.advisors.request import Inliner
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.size.image import Image
from compiler_rl.corpus.corpus import Module
from compiler_rl.llvm import cc1, ir2vec, options, tensors
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, M, Play, Rollout, Workspace
from compiler_rl.problems.inlining import compilation
from compiler_rl.problems.inlining.measurement import Measurement


def play(
    module: Module,
    how: Play,
    inliner_of: Callable[[str], Inliner | None],
    workspace: Workspace,
    timeout: float,
    vocabulary: ir2vec.Vocabulary | None,
    known: Mapping[str, compilation.Output],
) -> Rollout[Measurement]:
    """The `sources` of a link are compiled first, and their decisions are part of its episode.

    `inliner_of` says who decides in the compile or link of that name. The sources in `known` need
    no compile.
    """
    inliner = inliner_of(module.name)
    chosen = options.stored(inliner.metadata) if inliner else ()
    if how.for_reward:  # Decisions get no credit for options, but need these to be replayed.
        chosen = tuple(each for each in chosen if each.stage == options.OPTIMISER)

    def run(stage: Module) -> compilation.Output:
        return compilation.run(
            compilation.with_options(stage, chosen),
            inliner_of(stage.name),
            workspace,
            timeout,
            vocabulary=vocabulary,
            frames=how.keep_object,
        )

    compiled = {each.name: known.get(each.name) or run(each) for each in module.sources}
    if compiled:
        module, workspace = _link_of(compiled, module, workspace)
    output = run(module)
    outputs = {**compiled, module.name: output}
    code = output.content
    if cc1.emits_bitcode(module.arguments):
        code = (
            compilation.generate_code(module, code, workspace, timeout) if how.for_reward else b""
        )
    objects = output.lto_objects if module.link else (code,)
    measurement = Measurement(
        flash_bytes=Elf(code).sizes().flash if code else 0,
        stages={
            name: tuple(step for stream in each.streams for step in stream.decisions)
            for name, each in outputs.items()
        },
        objects=objects if how.for_reward else (),
        frames=output.frames,
        compiles={n: dataclasses.replace(c, actors=()) for n, c in compiled.items() if how.is_base},
        image=Image(code, module.link.arguments) if module.link else None,
    )
    decisions = () if how.for_moves and not how.is_base else measurement.decisions
    return Rollout(
        episodes=(_episode([*outputs.values()], decisions, how),) if decisions else (),
        measurement=measurement,
        cost=measurement.flash_bytes,
        object=output.content if how.keep_object else None,
    )


def with_scores(played: Rollout[M], policy: Policy | None) -> Rollout[M]:
    """With the policy info that it would have if the network `policy` had sampled its actions."""
    assert isinstance(policy, PortablePolicy)
    episodes = []
    for each in played.episodes:
        scores = policy.outputs(policy.normaliser(each.observations))
        episodes.append(dataclasses.replace(each, policy_info=policy.sampling_info(scores)))
    return dataclasses.replace(played, episodes=tuple(episodes))


def _link_of(
    compiled: dict[str, compilation.Output], module: Module, workspace: Workspace
) -> tuple[Module, Workspace]:
    assert module.link
    digests, paths = {}, dict(workspace.paths)
    for name, output in compiled.items():
        digests[name] = digest = hashlib.sha256(output.content).hexdigest()
        paths[digest] = workspace.scratch / digest
        paths[digest].write_bytes(output.content)
    return (
        dataclasses.replace(module, link=module.link.with_objects(digests), sources=()),
        dataclasses.replace(workspace, paths=paths),
    )


def _episode(
    outputs: list[compilation.Output], decisions: tuple[Decision, ...], how: Play
) -> Episode:
    streams = [stream for each in outputs for stream in each.streams]
    specs = streams[0].header.features
    infos = [info for each in outputs for actor in each.actors if (info := actor.policy_info())]
    is_scored_by_plugin = all(each.outputs for each in streams)
    if isinstance(how.policy, PortablePolicy) and is_scored_by_plugin:
        scores = np.frombuffer(b"".join(each.outputs for each in streams), np.float32)
        infos = [how.policy.sampling_info(scores.reshape(len(decisions), -1))]
    return Episode(
        specs=specs,
        observations=tensors.to_records(specs, [each.observations for each in streams]),
        actions=np.array([each.answer for each in decisions], np.int64),
        policy_info={
            name: np.concatenate([each[name] for each in infos]) for name in (infos or [{}])[0]
        },
        rewards=np.zeros(len(decisions), np.float32),
    )
