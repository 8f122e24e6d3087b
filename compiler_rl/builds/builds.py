"""Finding the targets of an unmodified build, with their compiles and links."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.builds import (
    archives,
    choice,
    cmake,
    invocation,
    meson,
    overflow,
    recording,
    target,
    two_passes,
)
from compiler_rl.builds.choice import Candidate
from compiler_rl.builds.cmake_makefiles import Makefiles
from compiler_rl.builds.from_gcc import Translation
from compiler_rl.builds.invocation import Invocation
from compiler_rl.builds.ninja import Ninja
from compiler_rl.builds.target import Target
from compiler_rl.errors import InputError


def from_directory(
    build_dir: Path, targets: Sequence[str], translation: Translation | None = None
) -> list[Target]:
    """Builds `targets` in a folder of CMake or Meson. Without any, it takes the programs."""
    folder = Path(os.path.abspath(build_dir))
    tool: Ninja | Makefiles
    if (folder / meson.INFO).is_dir():
        tool, candidates = meson.open_build(folder)
    elif (folder / cmake.CACHE).is_file():
        tool, candidates = cmake.open_build(folder)
    else:
        raise InputError(
            f"{build_dir} is not a build folder of CMake or Meson: it has neither {cmake.CACHE} "
            f"nor {meson.INFO}. Configure the build there, or give its command after `--`."
        )
    chosen = choice.choose(candidates, targets, folder)
    failure = tool.build(chosen)
    steps = {each: tool.invocations(each) for each in chosen}
    if failure and not overflow.explains([step for own in steps.values() for step in own]):
        raise failure
    # Both name an object after its source: main.c.o, or in Meson src_main.c.o.
    objects = {each: each.stem for each in tool.objects()}
    found = _targets(chosen, steps.__getitem__, objects, translation, are_named=bool(targets))
    for each, candidate in found:
        two_passes.check(each, steps[candidate], [one.image for one in chosen], are_needed=True)
    return [each for each, _ in found]


def from_command(
    command: Sequence[str], targets: Sequence[str], translation: Translation | None = None
) -> list[Target]:
    """Runs `command` in the current folder. `targets` are files that it links."""
    folder = Path.cwd()
    steps, libraries, failure = recording.record(command, folder)
    if failure and not overflow.explains(steps):
        raise failure
    if not steps:
        raise InputError(
            f"`{shlex.join(command)}` compiled and linked nothing. If the build was up to date, "
            "give a command that builds everything, such as `make -B`."
        )
    # An image may have been renamed, but what is gone and was linked from nothing else is a test.
    links = [each for each in steps if each.links and each.parsed.may_optimise]
    links = [each for each in links if each.outputs[0].exists() or _objects(each) or failure]
    candidates = [
        *(Candidate("", each.outputs[0], not each.is_shared) for each in links),
        *(Candidate("", each, is_executable=False) for each in libraries),
    ]
    named = [each._replace(name=os.path.relpath(each.image, folder)) for each in candidates]
    chosen = choice.choose(named, targets, folder)
    objects = {
        made: os.path.basename(source)
        for each in steps
        if each.compiles
        for made, source in zip(each.outputs, each.parsed.sources, strict=False)
    }
    found = _targets(chosen, lambda _: steps, objects, translation, are_named=bool(targets))
    for each, _ in found:
        two_passes.check(each, steps, [one.image for one in chosen], are_needed=False)
        _note_gaps(each, steps, folder)
    return [each for each, _ in found]


def _targets(
    chosen: Sequence[Candidate],
    steps_of: Callable[[Candidate], Sequence[Invocation]],
    objects: Mapping[Path, str],
    translation: Translation | None,
    *,
    are_named: bool,
) -> list[tuple[Target, Candidate]]:
    found, refused = [], []
    for candidate in chosen:
        steps = steps_of(candidate)
        links = [each for each in steps if each.links and each.outputs[0] == candidate.image]
        if not links and candidate.image.suffix == ".a":
            links = [archives.link_of(candidate.image, steps)]
        if not links:
            raise InputError(
                f"{candidate.name} is not linked by a command that runs clang or a linker. Choose "
                "another with --target, or give the build's command after `--`."
            )
        try:
            made = target.make(candidate.name, links[-1], steps, objects, translation)
            found.append((made, candidate))
        except target.NothingToTune as error:  # Such as a tool for the host, or a boot stub.
            refused.append(error)
    if refused and (are_named or not found):
        raise refused[0]
    for each in refused:
        progress.say(f"Left out: {each}")
    return found


def _objects(link: Invocation) -> list[Path]:
    names = (word for word in link.words if word.endswith((".o", ".obj")))
    return [invocation.normal(link.directory / each) for each in names]


def _note_gaps(found: Target, steps: Sequence[Invocation], folder: Path) -> None:
    """A recording has only what the command did this time."""
    link = found.invocations[-1]
    made = {output for each in steps for output in each.outputs}
    if old := [path for path in _objects(link) if path.is_relative_to(folder) and path not in made]:
        progress.say(
            f"{found.name} links {len(old)} objects that this run did not compile, such as "
            f"{old[0]}. They stay as they are. If they were up to date, use `make -B`."
        )
    if found.has_policy and not link.has_policy:
        progress.say(
            f"The compiles of {found.name} apply a result, but its link does not. Let the link run "
            "$(CC), $(CXX) or $(LD)."
        )
