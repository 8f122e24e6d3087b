"""Editing lld's command lines."""

import itertools
import os
import re
from collections.abc import Sequence

from compiler_rl.llvm import cc1

# Two ThinLTO threads would write to the channel at once, and lld would not notice.
ONE_JOB = "--thinlto-jobs=1"
CACHE_FLAGS = ("--thinlto-cache-dir", "-cache_path_lto")


def _spellings(*names: str) -> frozenset[str]:
    return frozenset(dashes + name for dashes in ("-", "--") for name in names)


# These name the output or its format, write beside it, print, or remove symbols. None changes what
# is loaded.
_WITH_VALUE = _spellings(
    "o", "output", "oformat", "Map", "map", "dependency-file", "out-implib", "reproduce", "plugin",
    "thinlto-cache-dir", "thinlto-cache-policy", "cache_path_lto", "object_path_lto",
    "opt-remarks-filename", "opt-remarks-passes", "opt-remarks-format", "y", "trace-symbol",
    "retain-symbols-file", "error-handling-script", "why-live",
)  # fmt: skip
_ALONE = re.compile(
    r"--?(M|s|t|x|cref|trace|verbose|strip-all|discard-all|save-temps.*|time-trace.*|print-.*"
    r"|why-extract=.*|color-diagnostics.*|lto-obj-path=.*|thinlto-emit-(index|imports)-files"
    r"|plugin-opt=(dwo_dir=|opt-remarks|stats-file=|obj-path=|save-temps|thinlto-emit-).*)"
)
# `-oFILE`, as opposed to the options of lld and clang whose names start with an o.
_JOINED_OUTPUT = re.compile(
    r"-o(?!utput\b|format\b|magic$|pt-remarks|ptimize-|rphan-handling|ut-implib|bject_path_lto"
    r"|rder_file|bjc|so_prefix)(.+)",
    re.DOTALL,
)
# The values of these are written into the image. The link does not read them.
_RUN_TIME_PATHS = _spellings(
    "rpath", "R", "dynamic-linker", "I", "soname", "h", "auxiliary", "f", "filter", "F"
)
# lld does not list the files of these: LLVM reads them, or lld does once LTO is over.
_READ_LATE = re.compile(
    r"--?(?:plugin-opt=)?(?:[\w-]*(?:profile|ordering-file|pass-plugin|block-sections)[\w-]*)"
    r"(?:=(.*))?"
)


def is_lld(program: str) -> bool:
    """Whether `program` is lld for ELF, Mach-O or WebAssembly."""
    name = os.path.basename(program)
    if name == "ld":
        name = os.path.basename(os.path.realpath(program)).replace("ld.lld", "lld")
        return name.startswith("lld")
    return bool(re.fullmatch(r"(.*-)?(ld\.lld|ld64\.lld|wasm-ld)(-\d+)?", name))


def output(arguments: Sequence[str]) -> str | None:
    """The file that a linker's or a compiler's `arguments` name as the output."""
    found = None
    for previous, word in itertools.pairwise(["", *arguments]):
        if previous in ("-o", "--output", "-output"):
            found = word
        elif previous != "-mllvm" and (joined := _JOINED_OUTPUT.fullmatch(word)):
            found = joined[1]
        elif word.startswith(("--output=", "-output=")):
            found = word.partition("=")[2]
    return found


def is_elf_lld(program: str) -> bool:
    return is_lld(program) and not re.search(r"ld64\.lld|wasm-ld", os.path.basename(program))


def without_side_effects(arguments: Sequence[str]) -> list[str]:
    """Arguments for the same link, which write only an ELF file with symbols, and need a `-o`."""
    kept = cc1.without(arguments, _WITH_VALUE, tuple(f"{flag}=" for flag in _WITH_VALUE))
    return [
        word
        for previous, word in itertools.pairwise(["", *kept])
        if previous == "-mllvm" or not (_ALONE.fullmatch(word) or _JOINED_OUTPUT.fullmatch(word))
    ]


def files_read_late(arguments: Sequence[str]) -> list[str]:
    """The words that may name a file, such as a profile, which `--verbose` does not list."""
    found = []
    for word, following in itertools.pairwise([*arguments, ""]):
        if word in ("-mllvm", "--mllvm"):
            found.append(following.partition("=")[2])
        elif word.startswith(("-mllvm=", "--mllvm=", "-plugin-opt=-", "--plugin-opt=-")):
            found += word.split("=", 2)[2:]
        elif option := _READ_LATE.fullmatch(word):
            found.append(following if option[1] is None else option[1])
    return found


def binary_inputs(arguments: Sequence[str]) -> list[str]:
    """The files that `--format=binary` embeds as they are."""
    found, is_binary = [], False
    for previous, word in itertools.pairwise(["", *arguments]):
        if previous in ("-b", "-format", "--format"):
            is_binary = word == "binary"
        elif word.startswith(("-format=", "--format=")) or word == "-bbinary":
            is_binary = word.endswith("binary")
        elif is_binary and not word.startswith("-") and previous not in _RUN_TIME_PATHS:
            found.append(word)
    return found


def relocated(arguments: Sequence[str], root: str) -> list[str]:
    """Arguments for the same link after its files have been moved below the relative path `root`.

    Relative names stay as they are.
    """
    moved = ["--chroot", root]  # For the absolute names in scripts.
    for previous, word in itertools.pairwise(["", *arguments]):
        is_for_run_time = previous in _RUN_TIME_PATHS or word.partition("=")[0] in _RUN_TIME_PATHS
        if is_for_run_time or word.startswith(("-L=", "--library-path==")):  # `=` is the sysroot.
            moved.append(word)
        elif word.startswith("-"):
            moved.append(re.sub(r"(^-[LT]|=)(?=/(?!dev/null))", lambda m: m[1] + root, word))
        else:
            moved.append(root + word if word.startswith("/") else word)
    # The symbols of an embedded file are named after its path, and the program uses the old ones.
    for path in binary_inputs(arguments):
        if path.startswith("/") and os.path.isfile(path):
            old, new = (re.sub(rb"\W", b"_", os.fsencode(p)).decode() for p in (path, root + path))
            ends = ("start", "end", "size")
            moved += [f"--defsym=_binary_{old}_{end}=_binary_{new}_{end}" for end in ends]
    return moved


def cache_directory(arguments: Sequence[str]) -> tuple[str, str] | None:
    """The flag that names the ThinLTO cache, and its value."""
    found = None
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag in CACHE_FLAGS:
            found = flag, value if equals else following
    return found if found and found[1] else None


def only_overflows(messages: str) -> bool:
    """Whether lld or GNU ld says that a region is too small, and misses no symbol."""
    return "will not fit in region" in messages and "undefined" not in messages
