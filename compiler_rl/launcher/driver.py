"""Asking clang's driver what it would run. That costs a process, so few compiles come here."""

import contextlib
import functools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.advisors.channel import full_lto
from compiler_rl.advisors.channel.twin import Job
from compiler_rl.errors import InputError, ToolError
from compiler_rl.launcher import notes
from compiler_rl.launcher.command import Command, Refused
from compiler_rl.llvm import cc1, lld, process, response, toolchain

_OLDEST_LLVM = 19
_TIMEOUT_SECONDS = 120


@functools.cache
def commands(command: Command) -> list[list[str]]:
    if command.is_linker:
        return [[command.compiler, *command.arguments]]
    found = cc1.commands(_plan(command.with_flags(["-###"])[len(command.wrappers) :]))
    return found if found or command.sources else _of_gcc(command.compiler, command.arguments)


def _plan(words: Sequence[str]) -> str:
    try:
        return process.run(words, timeout=_TIMEOUT_SECONDS).stderr
    except ToolError:
        raise Refused from None


def _of_gcc(program: str, arguments: Sequence[str]) -> list[list[str]]:
    """Firmware is often linked by GCC's driver. Given a response file, it would hide the inputs."""
    lines = _plan([program, "-###", *arguments]).splitlines()
    return [response.split(line) for line in lines if line.startswith(" ")]


def describe(command: Command, database: str) -> None:
    """Writes to `database` what `-MJ` would have about the user's own command."""
    from compiler_rl.storage import scratch

    with scratch.directory() as folder:
        flags = ["-fdriver-only", "-MJ", str(folder / "entry")]
        try:
            process.run(
                command.with_flags(flags)[len(command.wrappers) :], timeout=_TIMEOUT_SECONDS
            )
        except ToolError:
            raise Refused from None
        entry = (folder / "entry").read_bytes()
    Path(database).write_bytes(entry.replace(b', "-fdriver-only"', b""))


@functools.cache
def link_command(command: Command) -> list[str]:
    if not (found := commands(command)):
        raise Refused
    linker, *arguments = found[-1]
    if os.path.basename(linker).endswith(("gcc", "g++")):  # Clang's way for some bare targets.
        found = _of_gcc(linker, arguments) or found
    return found[-1]


def optimising_jobs(command: Command) -> list[list[str]]:
    """The `-cc1` commands that run the optimiser. Each sends one stream."""
    actions = {"-emit-obj", "-emit-llvm", "-emit-llvm-bc", "-S"}
    return [
        job
        for job in commands(command)
        if job[1:2] == ["-cc1"] and actions.intersection(job) and "-disable-llvm-passes" not in job
    ]


def level(command: Command) -> str:
    jobs = optimising_jobs(command)
    return cc1.optimisation_level(jobs[0]) if jobs else "-O0"


def triple(command: Command) -> str:
    if command.is_lld:
        raise InputError("This policy needs to know the target. Link with clang, not with lld.")
    words = command.with_flags(["-print-target-triple"])[len(command.wrappers) :]
    return process.run(words, timeout=_TIMEOUT_SECONDS).stdout.strip()


def clang(command: Command) -> toolchain.Toolchain:
    if not command.is_lld:
        return toolchain.identify(command.compiler)
    return toolchain.find(shutil.which(command.clang_path))


def llvm(command: Command) -> toolchain.Toolchain:
    """Whose tools read the files of a link, which GCC or GNU ld may run."""
    try:
        return clang(command)
    except InputError:
        return toolchain.find(None)


def explain_wrong_compiler(command: Command) -> None:
    """GCC or an old clang fails on flags that the user never wrote, and rustc takes none."""
    with contextlib.suppress(InputError):
        if clang(command).major >= _OLDEST_LLVM:
            return
    notes.say(
        f"note: {command.compiler} is not clang {_OLDEST_LLVM} or newer, so no policy can be "
        "applied. Build with such a clang, or without compiler-rl-cc."
    )


@functools.cache
def full_lto_flags(command: Command) -> tuple[str, ...]:
    if command.sources:  # Its objects do not exist yet, so lld cannot be asked.
        return full_lto.MODULE_INLINER
    return full_lto.advisor_flags(_repeatable_link(command))


def _repeatable_link(command: Command) -> tuple[str, ...]:
    return (*lld.without_side_effects(link_command(command)), lld.ONE_JOB)


def job(command: Command, stream: int, stdin: Path | None, is_full_lto: bool) -> Job:
    """The compile or link that sent `stream`, in a form that can run a second time."""
    jobs = optimising_jobs(command)
    if stream < len(jobs):
        *words, language, source = jobs[stream]
        if os.path.isfile(source) or (stdin and source in ("-", "/dev/stdin")):
            return Job((*cc1.without_side_effects(words), "-x", language, source), stdin=stdin)
    elif not command.sources:
        flags = full_lto_flags(command) if is_full_lto else ()
        return Job(_repeatable_link(command), advisor_flags=flags)
    raise InputError(
        "This code has calls that must be inlined as in the plain build. Finding out how takes a "
        "second run of the optimiser, but its input is a temporary file. Compile from a file with "
        "-c and link with a separate command, or run `compiler-rl setup`."
    )
