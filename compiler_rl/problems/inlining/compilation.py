"""Compiling or linking one module of a corpus in an advisor session."""

import dataclasses
import functools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.advisors import route
from compiler_rl.advisors.channel import full_lto
from compiler_rl.advisors.channel.fifo import Advisor
from compiler_rl.advisors.channel.twin import Job
from compiler_rl.advisors.records import Stream
from compiler_rl.advisors.request import Flags, Inliner
from compiler_rl.advisors.session import Allocator, Session
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, ir2vec, options, process, remarks
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import objectives
from compiler_rl.policy.interface import Actor
from compiler_rl.problems.episode import Workspace
from compiler_rl.storage import cache

_LTO_OBJECT = "lto.o"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Output:
    content: bytes  # An object, bitcode for LTO, or a linked image.
    lto_objects: tuple[bytes, ...]  # The machine code that an LTO link generated.
    streams: Sequence[Stream]
    actors: Sequence[Actor]  # One per stream, if Python answered.
    frames: dict[str, int]
    remarks: bytes = b""  # The optimisation records of the passes that were asked for.


def is_advised(module: Module, levels: Sequence[str] = cc1.SIZE_LEVELS) -> bool:
    """As in the launcher, a compile at another level is left to clang."""
    if module.link:
        return bool(module.link.lto)
    # A ThinLTO back end has no size level: that is recorded in its bitcode.
    return bool(module.thinlto_index) or cc1.optimisation_level(module.arguments) in levels


def with_options(module: Module, chosen: Sequence[options.Option]) -> Module:
    """`module` with the flags that the launcher adds for the whole-build options `chosen`."""
    if link := module.link:
        flags = options.for_link(chosen, link.arguments, lto=bool(link.lto))
        link = dataclasses.replace(link, arguments=(*link.arguments, *flags))
        return dataclasses.replace(module, link=link)
    if not is_advised(module):
        return module
    flags = options.for_compile(chosen, module.arguments, lto=cc1.emits_bitcode(module.arguments))
    return dataclasses.replace(module, arguments=(*module.arguments, *flags))


def run(
    module: Module,
    inliner: Inliner | None,
    workspace: Workspace,
    timeout: float,
    *,
    vocabulary: ir2vec.Vocabulary | None = None,
    frames: bool = False,
    allocators: Mapping[Advisor, Allocator] | None = None,
    remark_passes: Sequence[str] = (),
    flags: Flags = Flags(),  # noqa: B008
) -> Output:
    """Without an `inliner`, this is plain clang. Raises `ToolError` if the compiler fails."""
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        folder = Path(name)
        work = _ModuleWork(module, workspace, folder, timeout, flags)
        is_for_speed = inliner and inliner.metadata.get("objective") == objectives.SPEED
        levels = cc1.SPEED_LEVELS if is_for_speed else cc1.SIZE_LEVELS
        session = Session(
            work,
            folder,
            _at_stage(inliner, module) if inliner and is_advised(module, levels) else None,
            workspace.plugin if route.can_load_plugin(work.plain.command) else None,
            vocabulary=vocabulary,
            allocators=allocators,
            remark_passes=[*remark_passes, *[remarks.FRAMES] * frames],
        )
        with session:
            session.start(timeout=timeout, cwd=work.plain.directory)
            streams = session.finish()
        content = work.output.read_bytes() if work.output.exists() else b""
        if not content:
            raise ToolError("the compiler wrote no object", work.plain.command)
        numbered = sorted(folder.glob(f"{_LTO_OBJECT}*"), key=lambda path: (len(path.name), path))
        records = b""
        if frames or remark_passes:
            records = b"".join(each.read_bytes() for each in session.remark_files())
        return Output(
            content=content,
            lto_objects=tuple(filter(None, map(Path.read_bytes, numbered))),
            streams=[stream for stream in streams if stream.decisions],
            actors=session.actors,
            frames=remarks.frames(records) if frames else {},
            remarks=records if remark_passes else b"",
        )


def _at_stage(inliner: Inliner, module: Module) -> Inliner | None:
    if inliner.waits_for_link and "-flto=full" in module.arguments:
        return None
    if inliner.skips_link and (module.link or module.thinlto_index):
        # The heuristic's answers are recorded, so that training on full LTO can start from there.
        heuristic = inliner._replace(load=None, policy_file=None, seed=None, skips_link=False)
        return heuristic if inliner.record else None
    return inliner


def generate_code(module: Module, bitcode: bytes, workspace: Workspace, timeout: float) -> bytes:
    """An object of `bitcode` as it is. It stands in for what the link will make of it."""
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        source, output = Path(folder, "module.bc"), Path(folder, "module.o")
        source.write_bytes(bitcode)
        if {"-flto=thin", "-fsplit-lto-unit"}.issubset(module.arguments):
            # The file may hold a second module, of virtual tables, and clang reads only one.
            tool, first = workspace.toolchain.tool("llvm-modextract"), Path(folder, "first.bc")
            process.run([str(tool), "-n=0", str(source), "-o", str(first)], timeout=timeout)
            source = first
        swaps = {"-emit-llvm-bc": "-emit-obj", str(workspace.paths[module.bitcode]): str(source)}
        for_lto = ("-flto", "-fsplit-lto-unit", "-emit-llvm-uselists")
        kept = cc1.without(workspace.command(module, output), prefixes=for_lto)
        command = [*(swaps.get(word, word) for word in kept), "-disable-llvm-passes"]
        process.run(command, timeout=timeout)
        return output.read_bytes()


class _ModuleWork:
    """A module as the `Work` of a session."""

    def __init__(
        self, module: Module, workspace: Workspace, folder: Path, timeout: float, flags: Flags
    ) -> None:
        self._flags = flags.link if module.link else flags.compile
        self.subject = f"{module.program}/{module.name}"
        self.lto = module.link.lto if module.link else None
        self.identity = module.content
        self.output = folder / "output"
        self._module, self._toolchain, self._folder = module, workspace.toolchain, folder
        if module.link:
            command = module.link.stage(workspace.toolchain, workspace.paths, folder / "link")
            self.plain = Job(tuple(command), folder / "link", timeout=timeout)
        else:
            command = cc1.without(workspace.command(module, folder), {"-o"})
            self.plain = Job(tuple(command), timeout=timeout)

    def command(self, flags: Flags) -> list[str]:
        own = flags.link if self._module.link else flags.compile
        keep = [f"--lto-obj-path={self._folder / _LTO_OBJECT}"] if self.lto else []
        return [*self.plain.command, *own, *self._flags, *keep, "-o", str(self.output)]

    def toolchain(self) -> Toolchain:
        return self._toolchain

    def job(self, stream: int) -> Job:
        flags = self.full_lto_flags() if self.lto == "full" else ()
        return dataclasses.replace(self.plain, advisor_flags=flags)

    def full_lto_flags(self) -> tuple[str, ...]:
        link, job = self._module.link, self.plain
        assert link
        # They depend on the link's flags, but not on what was inlined in the modules.
        key = ("full LTO", self._toolchain.identity, link.origin or link, link.arguments)
        probe = functools.partial(full_lto.advisor_flags, job.command, job.directory)
        return cache.cached(key, probe)
