"""Making a corpus from the compile commands of an unmodified build.

The driver is asked (`-###`) for each entry's `-cc1` line. That line is stored, and run once with
the optimiser off to get the bitcode. Nothing is written to the build tree.
"""

import dataclasses
import os
import shlex
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler_rl.corpus.compile_commands import CompileCommand
from compiler_rl.corpus.corpus import DESCRIPTION, FORMAT_VERSION
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, process, toolchain
from compiler_rl.storage import files

_SOURCE_SUFFIXES = frozenset({".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".m", ".mm"})
_CODE_ACTIONS = ("-emit-obj", "-emit-llvm-bc", "-S")
# Use-list order steers the optimiser, so it is kept for the object to come out the same.
_EMIT_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")
_TIMEOUT_SECONDS = 1800


@dataclasses.dataclass(frozen=True)
class Extraction:
    modules: list[str]
    failures: dict[str, str]  # The cause, by module name.
    skipped: int  # Entries that compile no C or C++, such as assembly files.


def extract(
    commands: Sequence[CompileCommand],
    output: Path,
    *,
    workers: int,
    advance: Callable[[], object] = lambda: None,
) -> Extraction:
    """Writes the corpus of `commands` to `output`, calling `advance` after each entry."""
    files.check_replaceable(output, "a corpus", lambda path: (path / DESCRIPTION).is_file())
    output = output.absolute()
    sources = [
        each for each in commands if each.arguments and each.source.suffix in _SOURCE_SUFFIXES
    ]
    if not sources:
        raise InputError("The compile commands have no C or C++ source, so there is no corpus.")
    if not (output / DESCRIPTION).exists():  # Marks the folder as ours if this is interrupted.
        files.write_json(output / DESCRIPTION, {"modules": []})

    modules, failures, versions = [], {}, []
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {
            name: pool.submit(_extract_module, command, output / name)
            for name, command in zip(_module_names(sources), sources, strict=True)
        }
        for name, future in futures.items():
            try:
                versions.append(future.result())
                modules.append(name)
            except ToolError as error:
                failures[name] = error.cause
            advance()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if not modules:
        name, cause = next(iter(failures.items()))
        raise InputError(f"No source compiled. Check that the build works. {name}: {cause}")
    description = {
        "format_version": FORMAT_VERSION,
        "llvm_version": max(versions, key=lambda each: each.major).version,
        "has_thinlto": False,
        "modules": modules,
    }
    files.write_json(output / DESCRIPTION, description)
    return Extraction(modules, failures, len(commands) - len(sources))


def _module_names(commands: Sequence[CompileCommand]) -> list[str]:
    """Each source's path below their common folder, numbered if it is built more than once."""
    root = os.path.commonpath([command.source.parent for command in commands])
    names, builds = [], dict[str, int]()
    for command in commands:
        name = os.path.relpath(command.source, root)
        builds[name] = builds.get(name, 0) + 1
        names.append(name if builds[name] == 1 else f"{name}.{builds[name]}")
    return names


def _extract_module(command: CompileCommand, stem: Path) -> toolchain.Toolchain:
    compiler, *arguments = command.arguments
    clang = toolchain.identify(str(command.directory / compiler) if "/" in compiler else compiler)
    arguments = cc1.without(arguments, {"-MJ"}, ("-MJ", "-save-temps", "--save-temps"))
    driver = [str(clang.clang), *arguments, "-###"]
    plan = process.run(driver, cwd=command.directory, timeout=_TIMEOUT_SECONDS).stderr
    jobs = [shlex.split(line) for line in plan.splitlines() if '"-cc1"' in line]
    if not jobs:
        raise ToolError("the command compiles nothing", driver, plan)
    program, *job = jobs[0]
    language, source = job[-2:]  # The driver ends the line with `-x LANGUAGE SOURCE`.
    stored = cc1.without_side_effects(job[:-1])
    front_end = [word for word in stored if word not in _CODE_ACTIONS]
    with files.replacing(Path(f"{stem}.bc"), durable=False) as bitcode:
        process.run(
            [program, *front_end, *_EMIT_BITCODE, "-x", language, source, "-o", str(bitcode)],
            cwd=command.directory,
            timeout=_TIMEOUT_SECONDS,
        )
    files.write_bytes(Path(f"{stem}.cmd"), os.fsencode("\0".join(stored)), durable=False)
    return clang
