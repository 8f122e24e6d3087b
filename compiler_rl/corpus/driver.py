"""Asking clang's driver (`-###`) which `-cc1` job stands behind an entry of the database."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, process, response, toolchain
from compiler_rl.storage import files

CODE_ACTIONS = ("-emit-obj", "-emit-llvm-bc")

_LANGUAGES = ("c", "c++", "objective-c", "objective-c++", "cpp-output", "c++-cpp-output")
# The driver itself acts on these: it writes a file, splits the job, or fails on a warning.
_WITH_VALUE = frozenset(
    {"-MJ", "-gen-cdb-fragment-path", "--serialize-diagnostics", "-serialize-diagnostics"}
)
_ALONE = ("-MJ", "-save-temps", "--save-temps", "-fembed-bitcode", "-fproc-stat-report", "-Werror")
_REFUSAL = re.compile(
    r"error: (?:unknown argument:?|unsupported option|unsupported argument '[^']*' to option) "
    r"'(-[^']+)'"
)
_TARGET_PREFIX = re.compile(r"(\w+(?:-\w+)+)-(?:clang|gcc|g\+\+|cc|c\+\+)")
_MAX_RESPONSE_DEPTH = 20
_TIMEOUT_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Job:
    clang: toolchain.Toolchain
    program: str
    arguments: tuple[str, ...]  # From `-cc1` on, without input, output or side effects.
    language: str
    source: str
    output: Path  # Where the build puts its object.
    replaced: str | None  # The entry's compiler, if it is no clang of this machine.
    dropped: tuple[str, ...]  # Its flags that clang does not know.


def plan(
    command: CompileCommand, headers: Mapping[Path, Path], clang_path: str | None = None
) -> Job | None:
    """The job that compiles `command` to code, or None if it only preprocesses or checks.

    `headers` gives the source of each precompiled header of the build.
    """
    if not command.directory.is_dir():
        raise InputError(
            f"Its folder {command.directory} does not exist. Configure the build here."
        )
    compiler, *words = command.arguments
    expanded = list(_expand_response_files(words, command.directory))
    arguments = cc1.without(expanded, _WITH_VALUE, _ALONE)
    own = _own_clang(compiler, command.directory)
    clang = own if own and not clang_path else toolchain.find(clang_path)
    if foreign := clang != own:
        arguments = _as_clang(compiler, _without_gch(arguments, headers))
    dropped: list[str] = []
    while True:
        try:
            driver = [str(clang.clang), *arguments, "-###"]
            text = process.run(driver, cwd=command.directory, timeout=_TIMEOUT_SECONDS).stderr
            break
        except ToolError as error:
            refused = _refused(arguments, error.stderr) if foreign else []
            if not refused:
                raise
            dropped += refused
            arguments = [word for word in arguments if word not in refused]
    # The driver ends each line with `-x LANGUAGE SOURCE`. A command may have several sources.
    jobs = [job for job in cc1.jobs(text) if job[-2] in _LANGUAGES]
    jobs.sort(key=lambda job: os.path.normpath(command.directory / job[-1]) != str(command.source))
    for program, *job, language, source in jobs:
        stored = cc1.emitting_object(cc1.without_side_effects(job))
        if any(action in stored for action in CODE_ACTIONS):
            replaced = None if own else compiler
            output = command.directory / (cc1.value_of(job, "-o") or "")
            return Job(
                clang, program, tuple(stored), language, source, output, replaced, tuple(dropped)
            )
    return None


def _own_clang(compiler: str, directory: Path) -> toolchain.Toolchain | None:
    try:
        return toolchain.identify(str(directory / compiler) if "/" in compiler else compiler)
    except InputError:
        return None


def _as_clang(compiler: str, arguments: Sequence[str]) -> list[str]:
    """Says in flags what `compiler` says by its name, and forgives what it does not warn about."""
    name = os.path.basename(compiler)
    mode = ["--driver-mode=g++"] if "++" in name else []
    target = [f"--target={prefix[1]}"] if (prefix := _TARGET_PREFIX.match(name)) else []
    return [*mode, *target, *arguments, "-Wno-everything"]


def _without_gch(arguments: Sequence[str], headers: Mapping[Path, Path]) -> list[str]:
    """GCC takes `-include x.h` to mean x.h.gch, even from a folder that has no x.h."""
    sources = {made.stem: source for made, source in headers.items() if source.name == made.stem}
    return [
        str(sources.get(word, word)) if previous == "-include" else word
        for previous, word in zip(("", *arguments), arguments, strict=False)
    ]


def _refused(arguments: Sequence[str], errors: str) -> list[str]:
    names = _REFUSAL.findall(errors)
    joined = tuple(name for name in names if name.endswith("="))
    return [word for word in arguments if word in names or word.startswith(joined)]


def _expand_response_files(words: Sequence[str], directory: Path, depth: int = 0) -> Iterator[str]:
    for word in words:
        if not word.startswith("@") or word.startswith(("@rpath", "@loader", "@executable")):
            yield word
            continue
        path = directory / word[1:]
        if not path.is_file():
            raise InputError(
                f"The response file {path} is missing. Ninja deletes them after a build: "
                "make the database with `ninja -t compdb -x`."
            )
        if depth >= _MAX_RESPONSE_DEPTH:
            raise InputError(f"The response file {path} includes itself. Correct it.")
        yield from _expand_response_files(
            response.split(files.read_text(path)), directory, depth + 1
        )
