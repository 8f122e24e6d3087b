"""Links: which of them optimise, and what lld must be told."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from compiler_rl.errors import InputError
from compiler_rl.launcher.command import Command
from compiler_rl.llvm import ar
from compiler_rl.llvm.options import mllvm

if TYPE_CHECKING:
    from compiler_rl.llvm.bitcode import Summary

_SAMPLES = 4


class Lto(NamedTuple):
    is_thin: bool
    level: str
    is_certain: bool  # False if the bitcode is in libraries, from which nothing may be taken.


def find_lto(command: Command) -> Lto | None:
    """Judged by the objects, because lld optimises bitcode whatever the flags say."""
    by_flags = Lto(command.lto == "thin", command.level, True) if command.lto else None
    if command.sources:
        return by_flags
    if any("thinlto-index-only" in word for word in command.arguments):
        return None  # Distributed ThinLTO optimises in later compiles.
    files = list(_input_files(command))
    loose = [path for path in files if _starts_with(path, ar.BITCODE)]
    step = max(len(loose) // _SAMPLES, 1)
    samples = [Path(path).read_bytes() for path in loose[::step][:_SAMPLES]]
    found = _summarise(command, samples)
    if _level(found) != "-Oz":  # Most of the code may be in libraries.
        archived = [data for path in files for data in _archived(path)]
        found += _summarise(command, archived[:_SAMPLES])
    if not found:
        return by_flags if "-ffat-lto-objects" in command.arguments else None
    return Lto(found[0].is_thin, _level(found) or command.level, bool(loose))


def _summarise(command: Command, samples: Sequence[bytes]) -> list["Summary"]:
    if not samples:
        return []
    from compiler_rl.launcher import driver
    from compiler_rl.llvm import bitcode

    return [bitcode.summarise(str(driver.clang(command).clang), each) for each in samples]


def _level(found: Sequence["Summary"]) -> str | None:
    """That of most functions; None if there are none."""
    if not (functions := sum(each.functions for each in found)):
        return None
    return "-Oz" if 2 * sum(each.functions_for_size for each in found) > functions else "-O2"


def flags(command: Command, lto: Lto, options: Sequence[str], digest: str) -> list[str]:
    """What connects the link to the channel that `options` name."""
    from compiler_rl.advisors.channel import fifo
    from compiler_rl.launcher import driver
    from compiler_rl.llvm import lld

    linker, *arguments = driver.commands(command)[-1]
    if not lld.is_lld(linker):
        raise InputError(
            f"This is an LTO link, and {linker} cannot consult a policy. Add -fuse-ld=lld (for "
            "ELF, Mach-O or WebAssembly), or link without compiler-rl-cc."
        )
    words = [*mllvm(*options), lld.ONE_JOB]
    if not lto.is_thin and fifo.INLINER.enable_option in options:
        words += driver.full_lto_flags(command)
    if any("lto-partitions" in word for word in arguments):
        words.append("--lto-partitions=1")
    if cache := cache_directory(command, digest):
        flag, folder = cache
        words += [f"{flag}={folder}"] if flag.startswith("--") else [flag, str(folder)]
    if lld.is_lld(command.compiler):
        return words
    return [each for word in words for each in ("-Xlinker", word)]


def cache_directory(command: Command, digest: str) -> tuple[str, Path] | None:
    """A ThinLTO cache for this policy alone, inside the user's, and the flag that names one."""
    from compiler_rl.launcher import driver
    from compiler_rl.llvm import lld

    cache = lld.cache_directory(driver.commands(command)[-1])
    return (cache[0], Path(cache[1], f"compiler-rl-{digest}")) if cache else None


def _input_files(command: Command) -> Iterator[str]:
    words = [part for word in command.arguments for part in _linker_words(word)]
    joined = [
        a + b if a in ("-L", "-l") else a for a, b in zip(words, [*words[1:], ""], strict=True)
    ]
    folders = [word[2:] for word in joined if word.startswith("-L")]
    for word in joined:
        if word.startswith("-l"):
            name = word[3:] if word.startswith("-l:") else f"lib{word[2:]}.a"
            yield from filter(os.path.isfile, (os.path.join(each, name) for each in folders))
        elif word != command.output and os.path.isfile(word):
            yield word


def _linker_words(word: str) -> list[str]:
    return word.split(",")[1:] if word.startswith("-Wl,") else [word]


def _starts_with(path: str | Path, magics: tuple[bytes, ...]) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(64).startswith(magics)
    except OSError:
        return False


def _archived(path: str) -> Iterator[bytes]:
    try:
        for _, (_, data) in zip(range(_SAMPLES), ar.members(path, ar.BITCODE), strict=False):
            yield data
    except (OSError, ValueError):
        return  # The linker will say what is wrong with it.
