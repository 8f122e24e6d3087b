"""Asking clang's driver (`-###`) which `-cc1` job stands behind an entry of the database."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.corpus import policy_flags
from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, process, response, toolchain

CODE_ACTIONS = ("-emit-obj", "-emit-llvm-bc")

# As the driver names them to `-cc1`. A `pcm` is a C++20 module unit that is already parsed.
_LANGUAGE = re.compile(r"(objective-|obj)?(c|c\+\+)(-module)?(-cpp-output)?|cpp-output|pcm")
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
_TIMEOUT_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Job:
    clang: toolchain.Toolchain
    program: str
    arguments: tuple[str, ...]  # From `-cc1` on, without input, output or side effects.
    language: str
    source: str  # As the command names it.
    output: Path  # Where the build puts its object.
    replaced: str | None  # The entry's compiler, if it is no clang of this machine.
    dropped: tuple[str, ...]  # Its flags that clang does not know.
    directory: Path
    # If the driver splits the compile in two: the `-cc1` line, without `-o`, that turns
    # `source` into the input of this job.
    first_half: tuple[str, ...] = ()
    had_policy: bool = False  # These two are as in `policy_flags.Plain`.
    may_be_tuned: bool = False


def plan(
    command: CompileCommand, headers: Mapping[Path, Path], clang_path: str | None = None
) -> Job | None:
    """The job that compiles `command` to code, or None if it does other work.

    Clang says what the source is, so the suffixes and `-x` that it knows all count.

    `headers` gives the source of each precompiled header of the build.
    """
    if not command.directory.is_dir():
        raise InputError(
            f"Its folder {command.directory} does not exist. Configure the build here."
        )
    compiler, *words = command.arguments
    plain = policy_flags.removed(response.expand_all(words, command.directory), command.directory)
    arguments = cc1.without(plain.arguments, _WITH_VALUE, _ALONE)
    own = _own_clang(compiler, command.directory)
    clang = own if own and not clang_path else toolchain.find(clang_path)
    if foreign := clang != own:
        arguments = _as_clang(compiler, _without_gch(arguments, headers))
    dropped: list[str] = []
    while True:
        try:
            with response.shortened(arguments) as short:
                driver = [str(clang.clang), *short, "-###"]
                text = process.run(driver, cwd=command.directory, timeout=_TIMEOUT_SECONDS).stderr
            break
        except ToolError as error:
            refused = _refused(arguments, error.stderr) if foreign else []
            if not refused:
                raise
            dropped += refused
            arguments = [word for word in arguments if word not in refused]
    jobs = _jobs_of_source(cc1.commands(text), command)
    for number, (program, *job, language, source) in enumerate(jobs):
        stored = cc1.emitting_object(cc1.without_side_effects(job))
        if _LANGUAGE.fullmatch(language) and any(action in stored for action in CODE_ACTIONS):
            first_half: list[str] = []
            if number and cc1.value_of(jobs[number - 1], "-o") == source:
                _, *earlier, earlier_language, source = jobs[number - 1]
                first_half = [*cc1.without_side_effects(earlier), "-x", earlier_language, source]
            return Job(
                clang=clang,
                program=program,
                arguments=tuple(stored),
                language=language,
                source=source,
                output=command.directory / (cc1.value_of(job, "-o") or ""),
                replaced=None if own else compiler,
                dropped=tuple(dropped),
                directory=command.directory,
                first_half=tuple(first_half),
                had_policy=plain.had_policy,
                may_be_tuned=plain.may_be_tuned,
            )
    return None


def _jobs_of_source(commands: list[list[str]], entry: CompileCommand) -> list[list[str]]:
    """The `-cc1` jobs that work on the entry's file, for a command may have several sources.

    The driver ends each job with its input, which for `-cc1` is `-x LANGUAGE SOURCE`.
    """
    chain: list[list[str]] = []
    for words in commands:
        is_next = bool(chain) and cc1.value_of(chain[-1], "-o") == words[-1]
        if is_next or os.path.normpath(entry.directory / words[-1]) == str(entry.source):
            chain.append(words)
    return [words for words in chain or commands if words[1:2] == ["-cc1"]]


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
