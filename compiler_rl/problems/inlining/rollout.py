"""One play of the inlining problem: a module's compile or link, as an episode and a measurement."""

from collections.abc import Sequence

import numpy as np

from compiler_rl.advisors import inliners
from compiler_rl.corpus.corpus import Module
from compiler_rl.llvm import cc1, ir2vec, options, tensors
from compiler_rl.llvm.elf import Elf
from compiler_rl.policy.portable import PortablePolicy
from compiler_rl.problems.episode import Episode, Play, Rollout, Workspace
from compiler_rl.problems.inlining import compilation
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.problems.size.image import Image


def play(
    module: Module,
    how: Play,
    workspace: Workspace,
    timeout: float,
    exclude: Sequence[str] = (),
    vocabulary: ir2vec.Vocabulary | None = None,
) -> Rollout[Measurement]:
    inliner = None
    if how.policy or how.record:
        inliner = inliners.of(how.policy, seed=how.seed, exclude=exclude, record=how.record)
        chosen = options.stored(inliner.metadata)
        if how.for_reward:  # Decisions get no credit for options, but need these to be replayed.
            chosen = tuple(each for each in chosen if each.stage == options.OPTIMISER)
        module = compilation.with_options(module, chosen)
    output = compilation.run(
        module, inliner, workspace, timeout, vocabulary=vocabulary, frames=how.keep_object
    )
    code = output.content
    if cc1.emits_bitcode(module.arguments):
        code = (
            compilation.generate_code(module, code, workspace, timeout) if how.for_reward else b""
        )
    objects = output.lto_objects if module.link else (code,)
    measurement = Measurement(
        flash_bytes=Elf(code).sizes().flash if code else 0,
        decisions=tuple(each for stream in output.streams for each in stream.decisions),
        objects=objects if how.for_reward else (),
        frames=output.frames,
        image=Image(code, module.link.arguments) if module.link else None,
    )
    return Rollout(
        episodes=(_episode(output, measurement, how),) if measurement.decisions else (),
        measurement=measurement,
        cost=measurement.flash_bytes,
        object=output.content if how.keep_object else None,
    )


def _episode(output: compilation.Output, measurement: Measurement, how: Play) -> Episode:
    specs = output.streams[0].header.features
    infos = [info for actor in output.actors if (info := actor.policy_info())]
    if isinstance(how.policy, PortablePolicy) and output.streams[0].outputs:  # From the plugin.
        outputs = np.frombuffer(b"".join(each.outputs for each in output.streams), np.float32)
        infos = [how.policy.sampling_info(outputs.reshape(len(measurement.decisions), -1))]
    return Episode(
        specs=specs,
        observations=tensors.to_records(specs, [each.observations for each in output.streams]),
        actions=np.array([each.answer for each in measurement.decisions], np.int64),
        policy_info={
            name: np.concatenate([each[name] for each in infos]) for name in (infos or [{}])[0]
        },
        rewards=np.zeros(len(measurement.decisions), np.float32),
    )
