"""A user's link once more, to learn what its own output does not tell."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_rl.launcher.command import Command
from compiler_rl.llvm import cc1, lld, response
from compiler_rl.storage import scratch

_WRITES_WITH_VALUE = ("-o", "--output", "-MF", "-MJ")


@contextlib.contextmanager
def elsewhere(command: Command, link_flags: Sequence[str] = ()) -> Iterator[tuple[list[str], Path]]:
    """A command that writes only a scratch file, as ELF with all its symbols, and that file."""
    with scratch.directory() as folder:
        output = folder / os.path.basename(command.outputs()[0])
        if command.is_linker:
            arguments = [*lld.without_side_effects(command.arguments), *link_flags]
        else:
            arguments = [*_for_linker(link_flags), *_without_side_effects(command.arguments)]
        with response.shortened(arguments) as words:
            yield [command.compiler, "-o", str(output), *words], output


def _without_side_effects(arguments: Sequence[str]) -> Iterator[str]:
    for is_linkers, run in itertools.groupby(_by_reader(arguments), lambda each: each[0]):
        words = [word for _, word in run]
        if is_linkers:
            yield from _for_linker(lld.without_side_effects(response.expand(words)))
        else:
            kept = cc1.without(
                words, _WRITES_WITH_VALUE, ("--output=", "-MD", "-MMD", "-MF", "-MJ")
            )
            yield from (word for word in kept if word != "-s" and not lld.output([word]))


def _by_reader(arguments: Sequence[str]) -> Iterator[tuple[bool, str]]:
    """Each word, and whether the driver only hands it to the linker."""
    words = iter(arguments)
    for word in words:
        if word == "-Xlinker":
            yield True, next(words, "")
        elif word.startswith("-Wl,"):
            yield from ((True, part) for part in word.split(",")[1:])
        else:
            yield False, word


def _for_linker(words: Sequence[str]) -> list[str]:
    return [each for word in words for each in ("-Xlinker", word)]
