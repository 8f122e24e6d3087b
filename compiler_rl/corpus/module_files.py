"""Writing a module's two files, NAME.bc and NAME.cmd, and noticing when they are damaged.

Clang takes an empty file for an empty module, and a command that is cut short for one with fewer
flags. So a command ends with the SHA-256 of its bitcode. That is written as a macro definition,
which clang ignores for bitcode, so that other tools can still run the command as it is.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.corpus import driver
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import ar, cc1, process
from compiler_rl.storage import files, scratch

TIMEOUT_SECONDS = 1800
# Use-list order steers the optimiser, so it is kept for the object to come out the same.
_EMIT_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")
_CHECKSUM = "-DCOMPILER_RL_BITCODE_SHA256="


def write(
    job: driver.Job, headers: Mapping[Path, Path], stem: Path, depfile: Path | None = None
) -> None:
    """Runs the front end of `job`. `headers` gives the source of each precompiled header.

    `depfile` gets a rule for make, of the target `module`, with every file that was read.
    """
    bitcode = Path(f"{stem}.bc")
    bitcode.parent.mkdir(parents=True, exist_ok=True)
    # ThinLTO's bitcode writer forgets use-list order, and may split the module in two.
    words = [word for word in job.arguments if word not in (*driver.CODE_ACTIONS, "-flto=thin")]
    with scratch.directory() as folder:
        source = job.source
        if job.first_half:
            source = str(folder / "parsed")
            _run_front_end(job, job.first_half, ["-o", source], headers, folder)
        rest = [*_EMIT_BITCODE, "-x", job.language, source, "-o", str(bitcode)]
        if depfile:
            rest += ["-dependency-file", str(depfile), "-MT", "module", "-sys-header-deps"]
        _run_front_end(job, words, rest, headers, folder)
    stored = cc1.for_bitcode(job.arguments, str(job.directory))
    text = "\0".join([*stored, _CHECKSUM + files.digest(bitcode)])
    files.write_bytes(Path(f"{stem}.cmd"), os.fsencode(text), durable=False)


def checked_command(words: list[str], bitcode: Path, digest: str, has_checksum: bool) -> list[str]:
    """A module's stored `words` without the checksum. Raises `InputError` if it is damaged.

    `digest` is that of the file `bitcode`. `has_checksum` says whether the words must hold one.
    """
    checksums = [word.removeprefix(_CHECKSUM) for word in words if word.startswith(_CHECKSUM)]
    if has_checksum and not checksums:
        raise damaged(bitcode.with_suffix(".cmd"), "it is cut short")
    if checksums and checksums[-1] != digest:
        raise damaged(bitcode, "it does not have the checksum that its command holds")
    if not checksums:
        with bitcode.open("rb") as file:
            if not file.read(4).startswith(ar.BITCODE):
                raise damaged(bitcode, "it is not LLVM bitcode")
    return [word for word in words if not word.startswith(_CHECKSUM)]


def damaged(path: Path, how: str) -> InputError:
    return InputError(f"{path} is damaged: {how}. Extract the corpus again.")


def _run_front_end(
    job: driver.Job,
    arguments: Sequence[str],
    rest: list[str],
    headers: Mapping[Path, Path],
    folder: Path,
) -> None:
    # Clang's implicit modules would otherwise be cached in the build tree.
    cache = [f"-fmodules-cache-path={folder}"] if "-fmodules" in arguments else []

    def run(words: Sequence[str]) -> None:
        command = [job.program, *words, *cache, *rest]
        process.run(command, cwd=job.directory, timeout=TIMEOUT_SECONDS)

    try:
        run(arguments)
    except ToolError:
        if "-include-pch" not in arguments:
            raise
        run(_with_textual_header(arguments, job.directory, headers))


def _with_textual_header(
    arguments: Sequence[str], directory: Path, headers: Mapping[Path, Path]
) -> list[str]:
    """Includes the header itself, for a precompiled one that is not built yet or is stale."""
    made = Path(os.path.normpath(directory / (cc1.value_of(arguments, "-include-pch") or "")))
    header = headers.get(made, made.with_suffix(""))
    program, *rest = cc1.without(arguments, {"-include-pch"})
    return [program, *rest] if str(header) in rest else [program, "-include", str(header), *rest]
