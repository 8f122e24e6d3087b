"""Reading and editing `clang -cc1` command lines."""

import itertools
import re
from collections.abc import Collection, Sequence

SIZE_LEVELS = ("-Oz", "-Os")
# These name files that the optimiser reads.
PROFILES = ("-fprofile-instrument-use-path=", "-fprofile-sample-use=", "-fprofile-remapping-file=")

# Flags that name an input, write a file beside the object, or connect an advisor. A stored
# command line must not do any of that when it runs again.
_WITH_VALUE = frozenset(
    {
        "-o", "-x", "-dependency-file", "-MT", "-MQ", "-dependency-dot", "-header-include-file",
        "-serialize-diagnostic-file", "-diagnostic-log-file", "-split-dwarf-output",
        "-opt-record-file", "-opt-record-passes", "-opt-record-format", "-stack-usage-file",
        "-coverage-notes-file", "-module-dependency-dir", "-index-store-path",
    }
)  # fmt: skip
_ALONE = (
    "-fembed-bitcode", "-fthinlto-index=", "-fthin-link-bitcode=", "-ftime-trace", "-MP", "-MG",
    "-sys-header-deps", "-module-file-deps", "-stats-file=", "-coverage-notes-file=",
    "-fcolor-diagnostics", "-Werror", "-Rpass", "-pedantic-errors", "-fmodule-output",
    "-save-temps",
)  # fmt: skip


def without(
    arguments: Sequence[str], with_value: Collection[str] = (), prefixes: tuple[str, ...] = ()
) -> list[str]:
    """Drops the flags in `with_value` with their values, and any that start with `prefixes`."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word in with_value:
            next(words, None)
        elif not word.startswith(prefixes):
            kept.append(word)
    return kept


def without_side_effects(arguments: Sequence[str]) -> list[str]:
    return without(arguments, _WITH_VALUE, _ALONE)


def value_of(arguments: Sequence[str], flag: str) -> str | None:
    """The word after the last `flag`."""
    pairs = itertools.pairwise(arguments)
    return next((value for word, value in reversed(list(pairs)) if word == flag), None)


def optimisation_level(arguments: Sequence[str]) -> str:
    """The last `-O` flag, which is the one that counts."""
    return next((word for word in reversed(arguments) if word.startswith("-O")), "-O0")


def jobs(plan: str) -> list[list[str]]:
    """The `-cc1` commands, program first, in what `clang -###` printed."""
    return [command for command in commands(plan) if command[1:2] == ["-cc1"]]


def commands(plan: str) -> list[list[str]]:
    """Every command, program first, in what `clang -###` printed."""
    word = r'"((?:[^"\\]|\\.)*)"'  # The driver puts a backslash before `"`, `\` and `$`.
    lines = re.finditer(rf"^(?: {word})+$", plan, re.MULTILINE | re.DOTALL)
    return [
        [re.sub(r"\\(.)", r"\1", each) for each in re.findall(word, line[0], re.DOTALL)]
        for line in lines
    ]


def emits_bitcode(arguments: Sequence[str]) -> bool:
    """Whether this is a compile for LTO, which leaves code generation to the link."""
    return "-emit-llvm-bc" in arguments


def emitting_object(arguments: Sequence[str]) -> list[str]:
    """The same compile, ending in an object even if it was to end in assembly."""
    kept = (word for word in arguments if word != "-no-integrated-as")
    return ["-emit-obj" if word == "-S" else word for word in kept]
