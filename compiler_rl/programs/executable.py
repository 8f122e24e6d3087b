"""The best plain build of a program by clang: its executable, and the corpus with that link."""

import contextlib
import dataclasses
import functools
import hashlib
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.binary.elf import Elf
from compiler_rl.corpus import extract, link_command
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.corpus import LINK, Corpus, open_corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.programs import flags, targets
from compiler_rl.programs.catalogue import PROGRAMS, Program
from compiler_rl.programs.project import Project
from compiler_rl.storage import cache, scratch

LTO_KINDS = ("full", "thin", "none")

_RUN_TIMEOUT_SECONDS = 120


@dataclasses.dataclass(frozen=True)
class Executable:
    """One program, built for one target with one kind of link. It may be a shared library."""

    program: Program
    toolchain: Toolchain
    target: str = "x86-64"  # One of `targets.NAMES`.
    lto: str = "full"  # One of `LTO_KINDS`.

    def __post_init__(self) -> None:
        if self.lto not in LTO_KINDS:
            raise InputError(f"There is no LTO {self.lto}. Choose one of {', '.join(LTO_KINDS)}.")
        if self.project.target.is_bare_metal and self.program.linking.bare_metal_flags is None:
            raise InputError(f"{self.program.name} needs an operating system. Build it for x86-64.")

    @functools.cached_property
    def project(self) -> Project:
        return Project(self.program, targets.find(self.target))

    @property
    def can_run(self) -> bool:
        return self.project.target.runner is not None and self.program.linking.driver is not None

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that the plain build depends on."""
        anywhere = Path("/")
        commands = [each.arguments[1:] for each in self._compiles(anywhere)]
        parts = (
            self.program.distribution.sha256,
            self.toolchain.identity,
            commands,
            self._link(anywhere)[1:],
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def build(self, folder: Path, workers: int, launcher: Sequence[str] = ()) -> Path:
        """Builds it from source in `folder`, with `launcher` before each compile and the link."""
        commands = [(*launcher, *each.arguments) for each in self._compiles(folder)]
        self.project.run(commands, folder, workers)
        return self.link(folder, launcher=launcher)

    def compile_from_corpus(self, folder: Path, workers: int, options: Sequence[str] = ()) -> None:
        """Makes the objects in `folder` without parsing the source again, with LLVM `options`."""
        corpus = self.corpus(workers)
        modules = [corpus.load(name) for name in corpus.modules if name != LINK]
        more = [word for option in options for word in ("-mllvm", option)]
        commands = [
            [*module.command(self.toolchain.clang, paths, Path(made)), *more]
            for (module, paths), made in zip(modules, self.project.objects(folder), strict=True)
        ]
        self.project.run(commands, folder, workers)

    def link(self, folder: Path, more: Sequence[str] = (), launcher: Sequence[str] = ()) -> Path:
        """Links the objects in `folder`, with `more` flags for lld, and returns the image."""
        self.project.run([[*launcher, *self._link(folder), *_to_linker(more)]], folder)
        return self.project.image(folder)

    def link_optimised(self, module: Path, more: Sequence[str] = ()) -> Path:
        """Only makes code from `module`, which a full-LTO link with --lto-emit-llvm has written."""
        link = self._link(module.parent, [str(module)])
        self.project.run([[*link, *_to_linker(["--lto-O0", "--lto-CGO2", *more])]], module.parent)
        return self.project.image(module.parent)

    def corpus(self, workers: int) -> Corpus:
        """Its corpus, with the real link. It is made once and kept in the cache."""
        name = self.program.name
        path = cache.directory() / "executables" / f"{self.target}-{self.lto}-{self.key}" / name
        with contextlib.suppress(InputError):
            return open_corpus(path)
        with scratch.directory() as folder:
            compiles = self._compiles(folder)
            self._write_placeholders(folder, workers)
            link = link_command.read(shlex.join(self._link(folder)), self.project.tree)
            with progress.bar(f"Extracting {name}", len(compiles)) as bar:
                result = extract.extract(
                    compiles, path, workers=workers, advance=bar.update, link_command=link
                )
        if result.failures:
            shutil.rmtree(path)
            source, cause = next(iter(result.failures.items()))
            raise Error(f"{source} of {name} does not compile for {self.target}: {cause}")
        return open_corpus(path)

    def output_of(self, image: Path) -> str:
        """What `image`, a build of this executable, prints. Raises `ToolError` if it fails."""
        runner = self.project.target.runner
        if runner is None or not self.can_run:
            raise Error(f"{self.program.name} for {self.target} can be measured, but not run.")
        command = [*runner, str(image.absolute())]
        return process.run(command, timeout=_RUN_TIMEOUT_SECONDS).stdout

    def _write_placeholders(self, folder: Path, workers: int) -> None:
        """Puts a nearly empty object where each real one would be.

        Extraction needs objects only to see where the link reads them, and then compiles its own.
        Real ones would double its time.
        """
        commands = []
        for number, made in enumerate(self.project.objects(folder)):
            source = folder / f"{number}.c"
            source.write_text(f"int {f'module_{number}' if number else 'main'}() {{ return 0; }}")
            commands.append([*self._clang, "-c", str(source), "-o", made])
        self.project.run(commands, folder, workers)

    @property
    def _clang(self) -> tuple[str, ...]:
        lto = () if self.lto == "none" else (f"-flto={self.lto}",)
        return (str(self.toolchain.clang), *self.project.target.flags, *lto)

    def _compiles(self, folder: Path) -> list[CompileCommand]:
        project, is_shared = self.project, self.program.linking.is_shared_library
        commands = []
        for source, made in zip(project.sources, project.objects(folder), strict=True):
            lean = flags.for_clang(source, self.lto, is_shared and not project.target.is_bare_metal)
            arguments = (*self._clang, *lean, *project.compile_arguments(source, made))
            commands.append(CompileCommand(project.tree, project.tree / source, arguments))
        return commands

    def _link(self, folder: Path, inputs: Sequence[str] = ()) -> list[str]:
        own = self.project.link_arguments(folder, inputs, has_lto=self.lto != "none")
        return [*self._clang, *flags.CLANG_LINK, *own]


def _to_linker(options: Sequence[str]) -> list[str]:
    return [word for option in options for word in ("-Xlinker", option)]


def named(name: str, toolchain: Toolchain, lto: str = "full") -> Executable:
    """The executable called `name`, such as lua:cortex-m4. The target is x86-64 if left out."""
    program, _, target = name.partition(":")
    if program not in PROGRAMS:
        raise InputError(f"There is no program {program}. Choose one of {', '.join(PROGRAMS)}.")
    return Executable(PROGRAMS[program], toolchain, target or "x86-64", lto)


def flash_bytes(image: Path) -> int:
    return Elf(image.read_bytes()).sizes().flash
