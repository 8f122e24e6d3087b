"""A program's files for one target, and the parts of its commands that every compiler shares.

A program without `main` gets one of the drivers in drivers/.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl.llvm import process
from compiler_rl.programs import build
from compiler_rl.programs.catalogue import Program
from compiler_rl.programs.targets import Target
from compiler_rl.storage import files

DRIVERS = Path(__file__).with_name("drivers")
_SCRIPT = "board.ld"
_TIMEOUT_SECONDS = 3600
# Bare metal has no shared libraries. This keeps a library's every symbol, and adds nothing to it.
_ALL_THAT_IS_DEFINED = (
    "-nostdlib",
    "-Wl,-e0,--undefined-glob=*,--no-gc-sections,--unresolved-symbols=ignore-all",
)
_SHARED = ("-shared", "-Wl,-Bsymbolic-functions")
# Without LTO, a shared library would export every template that it uses. Those would never fold,
# and their names would weigh more than their code.
_UNEXPORTED = ("-nostartfiles", "-Wl,-e0,--no-gc-sections,--unresolved-symbols=ignore-all")


@dataclasses.dataclass(frozen=True)
class Project:
    program: Program
    target: Target

    @functools.cached_property
    def tree(self) -> Path:
        """Where its commands run."""
        tree = build.prepared_tree(self.program)
        for name, data in self._our_files.items():
            files.write_bytes(tree / self._our_folder / name, data, durable=False)
        return tree

    @functools.cached_property
    def sources(self) -> list[str]:
        program, linking = self.program, self.program.linking
        linked = dataclasses.replace(
            program,
            sources=(*program.sources, *linking.more_sources),
            exclude=f"{program.exclude}|{linking.exclude}",
        )
        driver = [f"{self._our_folder}/{name}" for name in self._our_files if "driver" in name]
        return [*build.source_names(linked), *driver]

    @property
    def is_c(self) -> bool:
        return all(source.endswith(".c") for source in self.sources)

    def objects(self, folder: Path) -> list[str]:
        return [str(folder.absolute() / f"{each.replace('/', '_')}.o") for each in self.sources]

    def image(self, folder: Path) -> Path:
        return folder / self.program.name

    def compile_arguments(self, source: str, output: str) -> list[str]:
        linking = self.program.linking
        own = linking.bare_metal_flags if self.target.is_bare_metal else ()
        flags = [*self.target.compile_flags(source), *self.program.flags, *linking.flags]
        return [*flags, *(own or ()), "-c", source, "-o", output]

    def link_arguments(
        self, folder: Path, inputs: Sequence[str] = (), *, has_lto: bool = True
    ) -> list[str]:
        """For a link of `inputs`, or else of the objects in `folder`."""
        target, output = self.target, str(self.image(folder).absolute())
        if self.program.linking.is_shared_library and target.is_bare_metal:
            return [*_ALL_THAT_IS_DEFINED, *(inputs or self.objects(folder)), "-o", output]
        flags = [f"-T{self._our_folder}/{_SCRIPT}"] if target.linker_script else []
        if self.program.linking.is_shared_library:
            flags += _SHARED if has_lto or self.is_c else _UNEXPORTED
        cxx_libraries = () if self.is_c else target.cxx_libraries
        libraries = [*target.link_flags, *cxx_libraries, *target.c_libraries]
        return [*flags, *(inputs or self.objects(folder)), *libraries, "-o", output]

    def run(self, commands: Sequence[Sequence[str]], folder: Path, workers: int = 1) -> None:
        """Runs `commands`, which write to `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        run = functools.partial(process.run, cwd=self.tree, timeout=_TIMEOUT_SECONDS)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run, commands))

    @functools.cached_property
    def _our_files(self) -> dict[str, bytes]:
        """The driver and the linker script, by the names that they get in the source tree.

        There their paths are the same wherever this package is installed, and so is the bitcode.
        """
        paths = {}
        if driver := self.program.linking.driver:
            paths[f"driver{Path(driver).suffix}"] = DRIVERS / driver
            paths["opaque.h"] = DRIVERS / "opaque.h"
        if self.target.linker_script:
            paths[_SCRIPT] = self.target.linker_script
        return {name: path.read_bytes() for name, path in paths.items()}

    @functools.cached_property
    def _our_folder(self) -> str:
        """It is named after its contents, so a change to them changes the commands."""
        return f"driver-{hashlib.sha256(repr(self._our_files).encode()).hexdigest()[:8]}"
