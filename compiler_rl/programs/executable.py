"""The best plain build of a program: its real executable, and the corpus that holds that link.

It is compiled for size with a section for each function and variable, and lld collects and folds
those sections. A program without `main` gets one of the drivers in drivers/.
"""

import contextlib
import dataclasses
import functools
import hashlib
import shlex
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl import progress
from compiler_rl.binary.elf import Elf
from compiler_rl.corpus import extract, link_command
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.corpus import LINK, Corpus, open_corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.programs import build, targets
from compiler_rl.programs.catalogue import PROGRAMS, Program
from compiler_rl.storage import cache, files, scratch

LTO_KINDS = ("full", "thin", "none")

_COMPILE_FLAGS = (*build.SIZE_FLAGS, "-fdata-sections", "-w")
_LINK_FLAGS = ("-Oz", "-fuse-ld=lld", "-Wl,--gc-sections", "-Wl,--icf=all")
_DRIVERS = Path(__file__).with_name("drivers")
_TIMEOUT_SECONDS = 3600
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
        if self._machine.is_bare_metal and self.program.linking.bare_metal_flags is None:
            raise InputError(f"{self.program.name} needs an operating system. Build it for x86-64.")

    @property
    def can_run(self) -> bool:
        return self._machine.runner is not None and self.program.linking.driver is not None

    @property
    def is_c(self) -> bool:
        return all(source.endswith(".c") for source in self._sources)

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
            list(self._our_files),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def build(self, folder: Path, workers: int, launcher: Sequence[str] = ()) -> Path:
        """Builds it from source in `folder`, with `launcher` before each compile and the link."""
        commands = [(*launcher, *each.arguments) for each in self._compiles(folder)]
        self._run_all(commands, folder, workers)
        return self.link(folder, launcher=launcher)

    def compile_from_corpus(self, folder: Path, workers: int, options: Sequence[str] = ()) -> None:
        """Makes the objects in `folder` without parsing the source again, with LLVM `options`."""
        corpus = self.corpus(workers)
        modules = [corpus.load(name) for name in corpus.modules if name != LINK]
        flags = [word for option in options for word in ("-mllvm", option)]
        commands = [
            [*module.command(self.toolchain.clang, paths, Path(made)), *flags]
            for (module, paths), made in zip(modules, self._objects(folder), strict=True)
        ]
        self._run_all(commands, folder, workers)

    def link(self, folder: Path, flags: Sequence[str] = (), launcher: Sequence[str] = ()) -> Path:
        """Links the objects in `folder`, with more `flags` for lld, and returns the image."""
        command = [*launcher, *self._link(folder), *_to_linker(flags)]
        process.run(command, cwd=self._tree, timeout=_TIMEOUT_SECONDS)
        return folder / self.program.name

    def link_optimised(self, module: Path, flags: Sequence[str] = ()) -> Path:
        """Only makes code from `module`, which a full-LTO link with --lto-emit-llvm has written."""
        more = ("--lto-O0", "--lto-CGO2", *flags)
        command = [*self._link(module.parent, [str(module)]), *_to_linker(more)]
        process.run(command, cwd=self._tree, timeout=_TIMEOUT_SECONDS)
        return module.parent / self.program.name

    def corpus(self, workers: int) -> Corpus:
        """Its corpus, with the real link. It is made once and kept in the cache."""
        name = self.program.name
        path = cache.directory() / "executables" / f"{self.target}-{self.lto}-{self.key}" / name
        with contextlib.suppress(InputError):
            return open_corpus(path)
        with scratch.directory() as folder:
            compiles = self._compiles(folder)
            self._write_placeholders(folder, workers)
            link = link_command.read(shlex.join(self._link(folder)), self._tree)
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
        if self._machine.runner is None or not self.can_run:
            raise Error(f"{self.program.name} for {self.target} can be measured, but not run.")
        command = [*self._machine.runner, str(image.absolute())]
        return process.run(command, timeout=_RUN_TIMEOUT_SECONDS).stdout

    def _write_placeholders(self, folder: Path, workers: int) -> None:
        """Puts a nearly empty object where each real one would be.

        Extraction needs objects only to see where the link reads them, and then compiles its own.
        Real ones would double its time.
        """
        commands = []
        for number, made in enumerate(self._objects(folder)):
            source = folder / f"{number}.c"
            source.write_text(f"int {f'module_{number}' if number else 'main'}() {{ return 0; }}")
            commands.append([*self._clang, "-c", str(source), "-o", made])
        self._run_all(commands, folder, workers)

    def _run_all(self, commands: Sequence[Sequence[str]], folder: Path, workers: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        run = functools.partial(process.run, cwd=self._tree, timeout=_TIMEOUT_SECONDS)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run, commands))

    @functools.cached_property
    def _machine(self) -> targets.Target:
        return targets.find(self.target)

    @functools.cached_property
    def _our_files(self) -> dict[str, Path]:
        """The driver and the linker script, by the names that they get in the source tree.

        There their paths are the same wherever this package is installed, and so is the bitcode.
        """
        driver = self.program.linking.driver
        paths = [_DRIVERS / driver if driver else None, self._machine.linker_script]
        return {f"driver-{files.digest(each)[:8]}-{each.name}": each for each in paths if each}

    @functools.cached_property
    def _tree(self) -> Path:
        tree = build.prepared_tree(self.program)
        for name, path in self._our_files.items():
            files.write_bytes(tree / name, path.read_bytes(), durable=False)
        return tree

    @functools.cached_property
    def _sources(self) -> list[str]:
        program, linking = self.program, self.program.linking
        linked = dataclasses.replace(
            program,
            sources=(*program.sources, *linking.more_sources),
            exclude=f"{program.exclude}|{linking.exclude}",
        )
        driver = [name for name in self._our_files if not name.endswith(".ld")]
        return [*build.source_names(linked), *driver]

    @property
    def _clang(self) -> tuple[str, ...]:
        lto = () if self.lto == "none" else (f"-flto={self.lto}",)
        return (str(self.toolchain.clang), *self._machine.flags, *lto)

    def _objects(self, folder: Path) -> list[str]:
        return [
            str(folder.absolute() / f"{source.replace('/', '_')}.o") for source in self._sources
        ]

    def _compiles(self, folder: Path) -> list[CompileCommand]:
        machine, linking = self._machine, self.program.linking
        own = linking.bare_metal_flags if machine.is_bare_metal else ()
        position = ("-fPIC", "-fvisibility-inlines-hidden") if linking.is_shared_library else ()
        flags = (*_COMPILE_FLAGS, *position, *self.program.flags, *linking.flags, *(own or ()))
        commands = []
        for source, made in zip(self._sources, self._objects(folder), strict=True):
            language = machine.compile_flags(source)
            arguments = (*self._clang, *language, *flags, "-c", source, "-o", made)
            commands.append(CompileCommand(self._tree, self._tree / source, arguments))
        return commands

    def _link(self, folder: Path, inputs: Sequence[str] = ()) -> list[str]:
        machine = self._machine
        flags = [*_LINK_FLAGS, *(f"-T{name}" for name in self._our_files if name.endswith(".ld"))]
        if self.program.linking.is_shared_library:
            flags += ["-shared", "-Wl,-Bsymbolic-functions"]
        cxx_libraries = () if self.is_c else machine.cxx_libraries
        libraries = [*machine.link_flags, *cxx_libraries, *machine.c_libraries]
        output = str(folder.absolute() / self.program.name)
        return [*self._clang, *flags, *(inputs or self._objects(folder)), *libraries, "-o", output]


def _to_linker(flags: Sequence[str]) -> list[str]:
    return [word for flag in flags for word in ("-Xlinker", flag)]


def named(name: str, toolchain: Toolchain, lto: str = "full") -> Executable:
    """The executable called `name`, such as lua:cortex-m4. The target is x86-64 if left out."""
    program, _, target = name.partition(":")
    if program not in PROGRAMS:
        raise InputError(f"There is no program {program}. Choose one of {', '.join(PROGRAMS)}.")
    return Executable(PROGRAMS[program], toolchain, target or "x86-64", lto)


def flash_bytes(image: Path) -> int:
    """Text plus data."""
    text, data, _ = Elf(image.read_bytes()).sizes()
    return text + data
