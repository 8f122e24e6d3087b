"""Compiling or linking one module while a policy, or the heuristic, decides what is inlined."""

import dataclasses
import tempfile
from pathlib import Path

from compiler_rl.advisors.channel import full_lto, twin
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, ir2vec, process, remarks
from compiler_rl.llvm.elf import Elf
from compiler_rl.problems.episode import Play, Rollout, Workspace
from compiler_rl.problems.inlining.advising import Decisions, Run
from compiler_rl.problems.inlining.credit import Credit, Measurement, trace_credit
from compiler_rl.storage import cache


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measured(Measurement):
    streams: tuple[int, ...] = ()  # The number of decisions in each.
    frames: dict[str, int] = dataclasses.field(default_factory=dict)  # With `keep_object`.
    # Of a link only:
    flash_bytes: int = 0
    ram_bytes: int = 0
    symbols: frozenset[str] = frozenset()  # Its functions, by all their names.


def measure_image(image: Elf) -> Measured:
    text, data, _ = image.sizes()
    return Measured(
        object_bytes=text,
        functions=image.functions(),
        credit=None,
        flash_bytes=text + data,
        ram_bytes=image.ram_bytes(),
        symbols=image.function_names(),
    )


def is_advised(module: Module) -> bool:
    """As in the launcher, a compile that is not for size is left to the heuristic."""
    if module.link:
        return bool(module.link.lto)
    # A ThinLTO back end has no size level: that is recorded in its bitcode.
    return bool(module.thinlto_index) or cc1.optimisation_level(module.arguments) in cc1.SIZE_LEVELS


def play(
    module: Module,
    how: Play,
    workspace: Workspace,
    timeout: float,
    exclude: tuple[str, ...] = (),
    vocabulary: ir2vec.Vocabulary | None = None,
) -> Rollout:
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        output, records = folder / "module.o", folder / "remarks.yaml"
        job = _job(module, workspace, folder, timeout)
        is_bitcode = cc1.emits_bitcode(job.command)
        passes = [remarks.DECISIONS] * how.record + [remarks.FRAMES] * how.keep_object
        record_flags = remarks.link_record_flags if module.link else remarks.record_flags
        outputs = ["-o", str(output), *(record_flags(records, "|".join(passes)) if passes else ())]

        decisions: Decisions | None = None
        if not (how.policy or how.record) or not is_advised(module):
            process.run([*job.command, *outputs], cwd=job.directory, timeout=timeout)
        else:
            options = []
            if vocabulary := ir2vec.choose(vocabulary, how.policy.metadata if how.policy else {}):
                vocabulary.write(folder)
                options += ir2vec.options(folder)
            run = Run(
                job=_with_advisor_flags(job, module, workspace),
                outputs=tuple(outputs),
                options=tuple(options),
                identity=module.content,
                exclude=exclude,
                toolchain=workspace.toolchain,
                folder=folder,
            )
            decisions = run.advise(how.policy, how.seed) if how.policy else run.follow_default()

        code = output.read_bytes() if output.exists() else b""
        if not code:
            raise ToolError("the compiler wrote no object", job.command)
        elf = Elf(_generate_code(module, workspace, output, timeout) if is_bitcode else code)
        if module.link:
            measured = measure_image(elf)
        else:
            measured = Measured(
                object_bytes=elf.sizes().text, functions=elf.functions(), credit=None
            )
        written = remarks.written(records)
        if how.keep_object:
            frames = {name: size for each in written for name, size in remarks.frames(each).items()}
            measured = dataclasses.replace(measured, frames=frames)
        episodes = (decisions.episode,) if decisions and how.record else ()
        if decisions and how.record:
            sites = [site for each in written for site in remarks.call_sites(each)]
            # A forced inlining has a remark and no decision; then the names cannot be trusted.
            known = len(sites) == len(decisions.episode)
            credit = trace_credit(sites) if known else Credit.unknown()
            measured = dataclasses.replace(measured, credit=credit, streams=decisions.streams)
    return Rollout(
        episodes=episodes,
        measurement=measured,
        cost=measured.object_bytes,
        object=code if how.keep_object else None,
    )


def _job(module: Module, workspace: Workspace, folder: Path, timeout: float) -> twin.Job:
    if module.link:
        command = module.link.stage(workspace.toolchain, workspace.paths, folder / "link")
        return twin.Job(tuple(command), folder / "link", timeout=timeout)
    return twin.Job(tuple(cc1.without(workspace.command(module, folder), {"-o"})), timeout=timeout)


def _with_advisor_flags(job: twin.Job, module: Module, workspace: Workspace) -> twin.Job:
    if not module.link or module.link.lto != "full":
        return job
    # They do not depend on what was inlined in the modules.
    key = ("full LTO", workspace.toolchain.identity, module.link.origin or module.link)
    flags = cache.cached(key, lambda: full_lto.advisor_flags(job.command, job.directory))
    return dataclasses.replace(job, advisor_flags=flags)


def _generate_code(module: Module, workspace: Workspace, bitcode: Path, timeout: float) -> bytes:
    """An object of `bitcode` as it is. It stands in for what the link will make of it."""
    output = bitcode.with_suffix(".native")
    if {"-flto=thin", "-fsplit-lto-unit"}.issubset(module.arguments):
        # The file may hold a second module, of virtual tables, and clang reads only single ones.
        tool, first = workspace.toolchain.tool("llvm-modextract"), bitcode.with_suffix(".first")
        process.run([str(tool), "-n=0", str(bitcode), "-o", str(first)], timeout=timeout)
        bitcode = first
    command = workspace.command(module, output)
    source = str(workspace.paths[module.bitcode])
    swaps = {"-emit-llvm-bc": "-emit-obj", source: str(bitcode)}
    kept = cc1.without(command, prefixes=("-flto", "-fsplit-lto-unit", "-emit-llvm-uselists"))
    process.run(
        [*(swaps.get(word, word) for word in kept), "-disable-llvm-passes"], timeout=timeout
    )
    return output.read_bytes()
