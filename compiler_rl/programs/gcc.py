"""GCC's best plain build of a program, with the C library and linker script of clang's."""

import hashlib
import shutil
from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.llvm import process
from compiler_rl.programs import flags
from compiler_rl.programs.project import Project


def build(project: Project, folder: Path, workers: int) -> Path:
    """Builds it from source in `folder`, and returns the image."""
    project.run(_compiles(project, folder), folder, workers)
    project.run([_link(project, folder)], folder)
    return project.image(folder)


def key(project: Project) -> str:
    """A digest of all that the build depends on."""
    anywhere = Path("/")
    version = process.run([_gcc(project)[0], "--version"], timeout=60).stdout
    commands = (_compiles(project, anywhere), _link(project, anywhere))
    parts = (project.program.distribution.sha256, version, commands)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _compiles(project: Project, folder: Path) -> list[list[str]]:
    gcc, is_shared = _gcc(project), project.program.linking.is_shared_library
    return [
        [*gcc, *flags.for_gcc(source, is_shared), *project.compile_arguments(source, made)]
        for source, made in zip(project.sources, project.objects(folder), strict=True)
    ]


def _link(project: Project, folder: Path) -> list[str]:
    # The libraries call one another, and GNU ld searches them again only within a group.
    inputs = ["-Wl,--start-group", *project.link_arguments(folder), "-Wl,--end-group"]
    return [*_gcc(project), *flags.GCC_LINK, *inputs]


def _gcc(project: Project) -> tuple[str, ...]:
    target = project.target
    if not target.gcc:
        raise InputError(f"There is no GCC build for {target.name}. Choose another target.")
    if not shutil.which(target.gcc[0]):
        raise InputError(f"{target.gcc[0]} is missing. Install it with tools/setup_system.sh test.")
    return target.gcc
