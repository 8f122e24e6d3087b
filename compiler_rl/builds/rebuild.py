"""A corpus's program under other ordinary flags."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.builds import corpora
from compiler_rl.builds.invocation import normal
from compiler_rl.builds.target import Target
from compiler_rl.corpus import driver, module_cache, module_files
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError
from compiler_rl.llvm import process
from compiler_rl.llvm.link import TIMEOUT_SECONDS, Link
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

Modules = Mapping[str, Module]
Result = TypeVar("Result")


class Rebuilder:
    """Compiles no module twice with the same flags, and none that the corpus has the object of."""

    def __init__(self, corpus: Corpus, toolchain: Toolchain, workers: int, folder: Path) -> None:
        self._corpus, self._toolchain = corpus, toolchain
        self._workers, self._folder = workers, folder
        program, self._paths = corpus.load_program()
        assert program.link
        self._link = program.link
        stored = {each.module: each.digest for each in self._link.inputs}
        self._objects = {each.content: stored[each.name] for each in program.sources}

    def image(self, modules: Modules, link_flags: Sequence[str]) -> bytes:
        """Raises `ToolError` if the program does not compile or link so."""
        return self.link(modules, link_flags)[0]

    def link(self, modules: Modules, link_flags: Sequence[str]) -> tuple[bytes, str]:
        """The image, and what the linker printed."""
        changed = self._link_of(modules)
        changed = dataclasses.replace(changed, arguments=(*changed.arguments, *link_flags))
        with scratch.directory() as folder:
            words = changed.stage(self._toolchain, self._paths, folder / "link")
            command = [*words, "-o", str(folder / "image")]
            done = process.run(command, cwd=folder / "link", timeout=TIMEOUT_SECONDS)
            return (folder / "image").read_bytes(), done.stdout

    def objects(self, modules: Modules) -> Iterator[Elf]:
        """The ELF objects that the link reads, those from assembly too."""
        for each in self._link_of(modules).inputs:
            content = self._paths[each.digest].read_bytes()
            if content.startswith(elf.MAGIC):
                yield Elf(content)

    def from_source(
        self, modules: Modules, target: Target, flags: Sequence[str]
    ) -> dict[str, Module]:
        """`modules`, as the front end makes them with more `flags` of the driver."""
        origin = corpora.origin(self._corpus)
        headers = {
            made: each.source for each in target.compiles if (made := each.precompiled_header)
        }
        fresh = dataclasses.replace(self._corpus, path=self._folder / module_cache.key(*flags))

        def again(module: Module) -> Module:
            for command in target.compiles:
                if str(command.source) == origin.sources[module.name]:
                    edited = dataclasses.replace(command, arguments=(*command.arguments, *flags))
                    job = driver.plan(edited, headers)
                    if job and str(normal(job.output)) == origin.objects[module.name]:
                        module_files.write(job, headers, fresh.path / module.name)
                        made, paths = fresh.load(module.name)
                        self._paths.update(paths)
                        return made
            raise InputError(
                f"{target.name} has no command for {module.name} of {self._corpus.path}. Extract "
                "the corpus again."
            )

        return dict(zip(modules, self._each(again, modules), strict=True))

    def _link_of(self, modules: Modules) -> Link:
        digests = dict(zip(modules, self._each(self._object, modules), strict=True))
        return self._link.with_objects(digests)

    def _object(self, module: Module) -> str:
        if module.content not in self._objects:
            output = self._folder / f"{module_cache.key(module.name, module.content)}.o"
            command = module.command(self._toolchain.clang, self._paths, output)
            process.run(command, cwd=self._folder, timeout=module_files.TIMEOUT_SECONDS)
            digest = hashlib.sha256(output.read_bytes()).hexdigest()
            self._paths[digest] = output
            self._objects[module.content] = digest
        return self._objects[module.content]

    def _each(self, work: Callable[[Module], Result], modules: Modules) -> list[Result]:
        with ThreadPoolExecutor(self._workers) as pool:
            return list(pool.map(work, modules.values()))
