"""Linking a program's objects, and finding each module's place in the default program."""

import dataclasses
from collections.abc import Mapping

from compiler_rl.binary import elf
from compiler_rl.binary.size import parts, placement
from compiler_rl.binary.size.image import Image
from compiler_rl.binary.size.placement import Placement
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error
from compiler_rl.llvm import bitcode, options
from compiler_rl.llvm.link import link_objects
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining.measurement import Measurement
from compiler_rl.problems.runner import Runner
from compiler_rl.storage import scratch


def link(corpus: Corpus, objects: Mapping[str, bytes], play: Play, runner: Runner) -> Measurement:
    """Links `objects`, given by module. Raises `Error` if that fails.

    In a corpus's own link, the other modules are at their default and `play` decides the LTO stage.
    """
    if not corpus.link:
        image = stand_in(runner.toolchain, objects)
        return Measurement(flash_bytes=image.file.sizes().flash, image=image)
    if not corpus.link.lto and not (play.policy and options.stored(play.policy.metadata)):
        # There is nothing to decide, so the result may come from the cache.
        play = dataclasses.replace(play, policy=None, record=False)
    result = runner.link(corpus, objects, play)
    if result.failure:
        raise Error(f"The link of {corpus.name} failed: {result.failure.splitlines()[0]}")
    return result.rollouts[0].measurement


def stand_in(toolchain: Toolchain, objects: Mapping[str, bytes]) -> Image:
    """The image of a corpus that has no link of its own."""
    with scratch.directory() as folder:
        listed = [folder / f"{number}.o" for number in range(len(objects))]
        for path, code in zip(listed, objects.values(), strict=True):
            path.write_bytes(code)
        return Image(link_objects(toolchain, listed, folder / "image"))


def stand_in_warning(corpus: Corpus) -> str | None:
    """What to tell the user about figures for `corpus`, if it lacks their own link."""
    if corpus.link and corpus.link.is_users:
        return None
    return (
        f"Warning: {corpus.name} was extracted without its link, so it is measured with a stand-in "
        "that keeps unused and identical functions. That overstates the saving, often several "
        "times over. To record the real link, build once through compiler-rl-cc with "
        "COMPILER_RL_RECORD_LINK=1, and give `extract_corpus` --link_command PROGRAM.link."
    )


def placements(corpus: Corpus, runner: Runner) -> dict[str, Placement]:
    """By module, what the user's link does with it. Empty for a corpus that has no such link."""
    if not (corpus.link and corpus.link.is_users):
        return {}
    default = link(corpus, {}, Play(), runner)
    image, (_, paths) = default.image, corpus.load(LINK)
    assert image
    stored = {each.module: paths[each.digest] for each in corpus.link.inputs if each.module}
    objects = {name: path.read_bytes() for name, path in stored.items()}
    read = {name: parts.read(code) for name, code in objects.items() if code.startswith(elf.MAGIC)}
    # What LTO's code calls in ordinary objects is needed too.
    of_lto = {f"{LINK}{number}": parts.read(code) for number, code in enumerate(default.objects)}
    found = placement.of_modules(image, read | of_lto)
    # LTO may inline every call of a function that the program needs.
    used = {*image.addresses, *default.names}
    used |= set(map(source_name, used))
    for name in stored.keys() - read.keys():
        needed = used & bitcode.defined_names(runner.toolchain, stored[name])
        found[name] = Placement(image.linker._replace(addresses={}), frozenset(needed), image.folds)
    return {name: found[name] for name in stored}
