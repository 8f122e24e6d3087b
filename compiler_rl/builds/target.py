"""A program or shared library of a build, with the commands that make it."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.builds.invocation import Invocation, normal, without_files
from compiler_rl.corpus import link_command, module_cache, module_files
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError
from compiler_rl.llvm import process
from compiler_rl.storage import cache

_ASSEMBLY = (".s", ".S", ".sx")


class NotClang(InputError):
    """No source of the target is compiled by clang."""


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    image: Path  # The user's linked file.
    compiles: tuple[CompileCommand, ...]  # Without launchers. The link may not read them all.
    link: LinkCommand
    has_policy: bool  # If so, `image` and the build's objects are not the plain build's.
    # The compiles and then the link, as the build has them.
    invocations: tuple[Invocation, ...] = dataclasses.field(repr=False)
    # The compiles alone, with one for each source that the link's own command compiles.
    compile_steps: tuple[Invocation, ...] = dataclasses.field(repr=False)
    # The build's known objects, also of other targets, each with a name that ends as its source's.
    all_objects: Mapping[Path, str] = dataclasses.field(repr=False, compare=False)

    @property
    def links_without_driver(self) -> bool:
        return self.invocations[-1].is_linker


def make(
    name: str, link: Invocation, others: Sequence[Invocation], all_objects: Mapping[Path, str]
) -> Target:
    """The target that `link` makes. `others` include the compiles of its objects."""
    built = [each for each in others if each.compiles and each.parsed.sources]
    has_sources = not link.is_linker and bool(link.parsed.sources)
    candidates = [*built, link] if has_sources else built
    if not candidates:
        raise InputError(
            f"The build links {name}, but compiles no C or C++ source for it. If its objects were "
            "up to date, give a command that builds everything, such as `make -B`."
        )
    if not any(each.is_clang for each in candidates):
        raise NotClang(
            f"{name} is compiled by {candidates[0].words[0]}, which is not clang. Build with "
            "clang, for example by setting CC=clang and CXX=clang++ when you configure."
        )
    built = [each for each in built if each.is_clang]
    own, objects_only = _taken_apart(link)
    compiles = [
        CompileCommand(each.directory, normal(each.directory / source), each.words)
        for each in (*built, *own)
        for source in each.parsed.sources
    ]
    words = [
        *objects_only.words,
        *([] if link.is_linker or link.parsed.output else ["-o", "a.out"]),
    ]
    command = link_command.read(shlex.join(words), link.directory)
    has_policy = any(each.has_policy for each in (*built, link))
    commands = tuple(dict.fromkeys(compiles))
    steps = (*built, link), (*built, *own)
    return Target(name, link.outputs[0], commands, command, has_policy, *steps, all_objects)


def _taken_apart(link: Invocation) -> tuple[list[Invocation], Invocation]:
    """`clang a.c b.c -o app` keeps no objects, so this makes them, in the cache."""
    if link.is_linker:
        return [], link
    program, *arguments = link.words
    assembly = [word for word in arguments if word.endswith(_ASSEMBLY) and word[0] != "-"]
    if not (sources := [*link.parsed.sources, *assembly]):
        return [], link
    if "-" in sources or any(word.startswith("-x") for word in arguments):
        raise InputError(
            f"The link of {link.outputs[0]} also compiles, with -x or from standard input. "
            "Compile with -c, and link the objects."
        )
    folder = cache.directory() / "objects" / module_cache.key(str(link.outputs[0]))[:16]
    folder.mkdir(parents=True, exist_ok=True)
    flags = [word for word in without_files(link) if word not in sources]
    objects, compiles = dict[str, str](), []
    for number, source in enumerate(sources):
        objects[source] = str(folder / f"{number}-{os.path.basename(source)}.o")
        words = (program, *flags, "-Qunused-arguments", "-c", source, "-o", objects[source])
        process.run(words, cwd=link.directory, timeout=module_files.TIMEOUT_SECONDS)
        os.utime(objects[source], (0, 0))  # Or the image would seem older than its objects.
        compiles.append(Invocation(link.directory, words, has_policy=False))
    linked = (program, *(objects.get(word, word) for word in arguments), "-Qunused-arguments")
    return compiles, dataclasses.replace(link, words=linked)
