"""`compiler_rl.extract_corpus`."""

import dataclasses
import os
from pathlib import Path

from compiler_rl import progress
from compiler_rl.corpus import compile_commands as databases
from compiler_rl.corpus import extract
from compiler_rl.corpus import link_command as links
from compiler_rl.errors import InputError
from compiler_rl.library import arguments
from compiler_rl.library.arguments import PathLike


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExtractedCorpus:
    path: Path
    modules: list[str]
    failures: dict[str, str]  # The cause, by module that was left out.
    skipped: int  # Entries that compile no C or C++, such as assembly files.
    notes: list[str]  # What was converted, and what limits the use of this corpus.


def extract_corpus(
    compile_commands: PathLike,
    output_path: PathLike,
    *,
    link_command: PathLike | None = None,
    clang_path: PathLike | None = None,
    num_workers: int | None = None,
) -> ExtractedCorpus:
    """Makes a corpus from the compile_commands.json of an unmodified build.

    `link_command` is the command that links the program, or a file with it; sizes are then those
    of that link. Each entry is compiled by its own clang, unless `clang_path` names one for all.
    """
    database = arguments.path("compile_commands", compile_commands)
    output, workers = arguments.path("output_path", output_path), arguments.workers(num_workers)
    commands = databases.read(database)
    build = database.absolute() if database.is_dir() else database.absolute().parent
    if not isinstance(link_command, str | os.PathLike | None):
        raise InputError(f"link_command is {link_command!r}. Give a shell command, or its file.")
    link = links.read(os.fspath(link_command), build) if link_command else None
    with progress.bar("Extracting", len(commands)) as bar:
        result = extract.extract(
            commands,
            output,
            workers=workers,
            advance=bar.update,
            clang_path=os.fspath(clang_path) if clang_path else None,
            link_command=link,
        )
    for name, cause in result.failures.items():
        progress.say(f"Left out {name}: {cause}")
    for note in result.notes:
        progress.say(note)
    return ExtractedCorpus(
        path=output,
        modules=result.modules,
        failures=result.failures,
        skipped=result.skipped,
        notes=result.notes,
    )
