"""Reading and editing `clang -cc1` command lines."""

import itertools
import os
import re
from collections.abc import Collection, Sequence

SPEED_LEVELS = ("-O2", "-O3")
SIZE_LEVELS = ("-Oz", "-Os")
PROFILES = (
    "-fprofile-instrument-use-path=", "-fprofile-sample-use=", "-fprofile-remapping-file=",
    "-fmemory-profile-use=",
)  # fmt: skip
# These name files that the optimiser or the code generator reads.
_BACK_END_FILES = (
    *PROFILES, "-fpass-plugin=", "-fbasic-block-sections=list=", "-fsanitize-coverage-allowlist=",
    "-fsanitize-coverage-ignorelist=", "-fexperimental-sanitize-metadata-ignorelist=",
)  # fmt: skip
# These name files or plugins that only the front end needs. Clang opens many of them even when its
# input is bitcode.
_FRONT_END_WITH_VALUE = frozenset(
    {
        "-ivfsoverlay", "-vfsoverlay", "--vfsoverlay", "-include", "-imacros", "-include-pch",
        "-chain-include", "-remap-file", "-working-directory", "-add-plugin",
        "-mlink-bitcode-file", "-mlink-builtin-bitcode", "-fopenmp-host-ir-file-path",
    }
)  # fmt: skip
_FRONT_END_ALONE = (
    "--warning-suppression-mappings=", "-fmodule-file=", "-fmodule-map-file=",
    "-fprebuilt-module-path=", "-fmodules-cache-path=", "-fmodules-embed-file=", "-fprofile-list=",
    "-fxray-always-instrument=", "-fxray-never-instrument=", "-fxray-attr-list=",
    "-frandomize-layout-seed-file=", "-foverride-record-layout=", "-fembed-offload-object=",
    "-working-directory=", "-ivfsoverlay", "-vfsoverlay", "-verify=",
)  # fmt: skip
_IGNORE_LISTS = ("-fsanitize-ignorelist=", "-fsanitize-system-ignorelist=")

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


def for_bitcode(arguments: Sequence[str], directory: str) -> list[str]:
    """The flags of a compile in `directory`, to go on from its bitcode in any folder.

    Files that only the front end reads are dropped, and the others get absolute names. Inline
    assembly may `.incbin` a file of `directory` or of an `-I` folder, so those are searched.
    """
    # Of the sanitizers, only this one reads its lists in the optimiser.
    has_dataflow = any(re.match(r"-fsanitize=.*dataflow", word) for word in arguments)
    needed = (*_BACK_END_FILES, *_IGNORE_LISTS)
    unneeded = _FRONT_END_ALONE if has_dataflow else (*_FRONT_END_ALONE, *_IGNORE_LISTS)
    kept = []
    for previous, word in itertools.pairwise(
        ["", *without(arguments, _FRONT_END_WITH_VALUE, unneeded)]
    ):
        flag = next((each for each in needed if word.startswith(each)), None)
        if previous in ("-mllvm", "-load"):  # Whether these name a file, only trying tells.
            start = word[: word.find("=") + 1] if previous == "-mllvm" else ""
            if os.path.isfile(os.path.join(directory, word.removeprefix(start))):
                flag = start
        elif previous == "-I" and not word.startswith("="):
            flag = ""
        kept.append(word if flag is None else flag + os.path.join(directory, word[len(flag) :]))
    return [*kept, "-I", directory]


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


def is_thinlto_back_end(arguments: Sequence[str]) -> bool:
    return any(word.startswith("-fthinlto-index=") for word in arguments)


def emits_bitcode(arguments: Sequence[str]) -> bool:
    """Whether this is a compile for LTO, which leaves code generation to the link."""
    return "-emit-llvm-bc" in arguments


def emitting_object(arguments: Sequence[str]) -> list[str]:
    """The same compile, ending in an object even if it was to end in assembly."""
    kept = (word for word in arguments if word != "-no-integrated-as")
    return ["-emit-obj" if word == "-S" else word for word in kept]
