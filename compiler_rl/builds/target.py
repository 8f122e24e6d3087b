"""A program or library of a build, with the commands that make it."""

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.builds.from_gcc import Translation
from compiler_rl.builds.invocation import Invocation, normal, own_folder, without_files
from compiler_rl.corpus import link_command, module_files
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError
from compiler_rl.llvm import process

_ASSEMBLY = (".s", ".S", ".sx")
_OTHER_FORMATS = {"wasm": "WebAssembly", "apple|darwin": "Mach-O", "windows|mingw|uefi": "COFF"}


class NothingToTune(InputError):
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
    # The compiles as they are run here, with one for each source that the link's command compiles.
    compile_steps: tuple[Invocation, ...] = dataclasses.field(repr=False)
    # The build's known objects, also of other targets, each with a name that ends as its source's.
    all_objects: Mapping[Path, str] = dataclasses.field(repr=False, compare=False)
    is_from_gcc: bool = False  # Then `compiles`, `compile_steps` and `link` are clang's and lld's.

    @property
    def links_without_driver(self) -> bool:
        return self.invocations[-1].is_linker


def make(
    name: str,
    link: Invocation,
    others: Sequence[Invocation],
    all_objects: Mapping[Path, str],
    translation: Translation | None = None,
) -> Target:
    """The target that `link` makes. `others` include the compiles of its objects."""
    built = [each for each in others if each.compiles]
    has_sources = not link.is_linker and bool(link.parsed.sources)
    candidates = [each for each in (*built, *[link] * has_sources) if each.parsed.sources]
    if not candidates:
        cause = "is all assembly"
        if not built:
            cause = "is up to date. Give a command that builds everything, such as `make -B`"
        raise NothingToTune(f"The build compiles no C or C++ source for {name}, which {cause}.")
    _check_format(name, [*candidates, link])
    if not (translation or any(each.is_clang for each in candidates)):
        raise NothingToTune(
            f"{name} is compiled by {candidates[0].words[0]}, which is not clang. With --from_gcc, "
            "`shrink` builds the same program with clang and lld. Or configure with CC=clang."
        )
    own, objects_only = _taken_apart(link)
    steps, objects_only = _made_again([*built, *own], objects_only)
    steps = list(filter(_has_its_sources, steps))
    has_policy = any(each.has_policy for each in (*built, link))
    is_from_gcc = False
    if translation and not all(each.is_clang for each in candidates):
        steps, objects_only = translation.of(name, steps, objects_only)
        is_from_gcc = True
    steps = [each for each in steps if each.is_clang and each.parsed.sources]
    if not steps:
        raise NothingToTune(f"Clang can compile no source of {name}, for the reasons above.")
    compiles = [
        CompileCommand(each.directory, normal(each.directory / source), each.words)
        for each in steps
        for source in each.parsed.sources
    ]
    output = [] if objects_only.is_linker or link.parsed.output else ["-o", "a.out"]
    command = link_command.read(shlex.join([*objects_only.words, *output]), link.directory)
    kept = [each for each in built if each.parsed.sources and (each.is_clang or is_from_gcc)]
    return Target(
        name,
        link.outputs[0],
        tuple(dict.fromkeys(compiles)),
        command,
        has_policy,
        (*kept, link),
        tuple(steps),
        all_objects,
        is_from_gcc,
    )


def _check_format(name: str, steps: Sequence[Invocation]) -> None:
    link = steps[-1]
    for pattern, kind in _OTHER_FORMATS.items():
        if re.search(pattern, f"{link.parsed.target} {os.path.basename(link.words[0])}"):
            raise NothingToTune(
                f"{name} is {kind}, and `shrink` measures only ELF. A shipped policy works there "
                "through compiler-rl-cc."
            )


def _has_its_sources(step: Invocation) -> bool:
    gone = [each for each in step.parsed.sources if not (step.directory / each).is_file()]
    if gone and step.outputs[0].exists():
        cause = "is piped in" if step.parsed.reads_stdin else f"{gone[0]} was deleted by the build"
        progress.say(f"{step.output_names[0]} stays as it is, because its source {cause}.")
    return not gone


def _made_again(
    steps: Sequence[Invocation], link: Invocation
) -> tuple[list[Invocation], Invocation]:
    """Compiles the objects that the build has deleted into the cache, and has the link read those.

    To put them back would keep the next build from making them anew.
    """
    read = {normal(link.directory / word): word for word in link.words[1:]}
    has_archives = any(word.endswith(".a") or word.startswith("-l") for word in link.words)
    moved, found = dict[str, str](), []
    for step in steps:
        made, sources = step.outputs[0] if step.outputs else None, step.parsed.sources
        if not made or made.exists() or len(step.outputs) > 1 or not (made in read or has_archives):
            found.append(step)
        elif all((step.directory / each).is_file() for each in sources):
            found.append(_compiled(step, without_files(step), own_folder(made) / made.name))
            moved[read.get(made, "")] = str(found[-1].outputs[0])
        elif made in read:
            raise InputError(
                f"The build deleted both {read[made]} and its source {sources[0]}. In a Makefile, "
                "the line `.SECONDARY:` keeps such files."
            )
    words = tuple(word and moved.get(word, word) for word in link.words)
    return found, dataclasses.replace(link, words=words)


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
    folder, quiet = own_folder(link.outputs[0]), ["-Qunused-arguments"] * link.is_clang
    flags = [word for word in without_files(link) if word not in sources]
    objects, compiles = dict[str, str](), []
    for number, source in enumerate(sources):
        made = folder / f"{number}-{os.path.basename(source)}.o"
        compiles.append(_compiled(link, [*flags, *quiet, "-c", source], made))
        objects[source] = str(made)
    linked = (program, *(objects.get(word, word) for word in arguments), *quiet)
    return compiles, dataclasses.replace(link, words=linked)


def _compiled(like: Invocation, arguments: Sequence[str], made: Path) -> Invocation:
    words = (like.words[0], *arguments, "-o", str(made))
    process.run(words, cwd=like.directory, timeout=module_files.TIMEOUT_SECONDS)
    os.utime(made, (0, 0))  # Or the image would seem older than its objects.
    return Invocation(like.directory, words, has_policy=False)
