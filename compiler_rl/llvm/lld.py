"""Editing lld's command lines."""

import os
import re
from collections.abc import Sequence

from compiler_rl.llvm import cc1

# Two ThinLTO threads would write to the channel at once, and lld would not notice.
ONE_JOB = "--thinlto-jobs=1"
CACHE_FLAGS = ("--thinlto-cache-dir", "-cache_path_lto")

# These name the output, write beside it, print, or remove symbols. None changes what is loaded.
_WITH_VALUE = frozenset(
    dashes + name
    for dashes in ("-", "--")
    for name in (
        "o", "output", "Map", "map", "dependency-file", "out-implib", "reproduce", "plugin",
        "thinlto-cache-dir", "thinlto-cache-policy", "cache_path_lto", "object_path_lto",
        "opt-remarks-filename", "opt-remarks-passes", "opt-remarks-format",
    )
)  # fmt: skip
_ALONE = re.compile(
    r"--?(M|s|t|cref|trace|verbose|strip-all|save-temps.*|time-trace.*|print-.*|why-extract=.*"
    r"|lto-obj-path=.*|plugin-opt=(dwo_dir=|opt-remarks|stats-file=|obj-path=|save-temps).*)"
)


def is_lld(program: str) -> bool:
    """Whether `program` is lld for ELF, Mach-O or WebAssembly."""
    name = os.path.basename(program)
    if name == "ld":
        name = os.path.basename(os.path.realpath(program)).replace("ld.lld", "lld")
        return name.startswith("lld")
    return bool(re.fullmatch(r"(.*-)?(ld\.lld|ld64\.lld|wasm-ld)(-\d+)?", name))


def without_side_effects(arguments: Sequence[str]) -> list[str]:
    kept = cc1.without(arguments, _WITH_VALUE, tuple(f"{flag}=" for flag in _WITH_VALUE))
    return [
        word
        for previous, word in zip(["", *kept], kept, strict=False)
        if previous == "-mllvm" or not _ALONE.fullmatch(word)
    ]


def cache_directory(arguments: Sequence[str]) -> tuple[str, str] | None:
    """The flag that names the ThinLTO cache, and its value."""
    found = None
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag in CACHE_FLAGS:
            found = flag, value if equals else following
    return found if found and found[1] else None
