"""Reading the command that links the user's program. It is never given to a shell."""

import dataclasses
import os
import re
from pathlib import Path

from compiler_rl.corpus import compile_commands, link_record
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, process, response, toolchain
from compiler_rl.storage import files

_LINKER = re.compile(r"(.*-)?ld(\.\w+)?(-\d+)?")


@dataclasses.dataclass(frozen=True)
class LinkCommand:
    directory: Path
    arguments: tuple[str, ...]  # The linker's, without the program and with no response file.

    @property
    def output(self) -> Path:
        return self.directory / (cc1.value_of(self.arguments, "-o") or "a.out")


def read(text_or_path: str, directory: Path) -> LinkCommand:
    """A shell line, or a file with one. It runs in `directory` unless it starts with `cd`."""
    text, source = text_or_path, "--link_command"
    if os.path.isfile(text_or_path):
        path = Path(text_or_path).absolute()
        text, source = files.read_text(path), text_or_path
        if path.parent.parent.name == "CMakeFiles":  # CMake's link.txt.
            directory = path.parent.parent.parent
    text = link_record.without_heading(text, source)
    try:
        steps = compile_commands.simple_commands(text)
    except ValueError:
        steps = []
    for program, *words in filter(None, steps):
        if program == "cd" and len(words) == 1:
            directory = directory / words[0]
        elif "-o" in words or any(word.startswith("@") for word in words):
            return LinkCommand(directory, tuple(_linker_arguments(program, words, directory)))
    raise InputError(
        f"{source} holds no link command with -o, and names no file that does. Give the command "
        "as the build prints it, or the OUTPUT.link that COMPILER_RL_RECORD_LINK=1 writes."
    )


def _linker_arguments(program: str, words: list[str], directory: Path) -> list[str]:
    if not directory.is_dir():
        raise InputError(f"The link's folder {directory} does not exist. Build the program here.")
    if not _LINKER.fullmatch(os.path.basename(program)):
        try:
            clang = toolchain.identify(str(directory / program) if "/" in program else program)
            plan = process.run([str(clang.clang), *words, "-###"], cwd=directory, timeout=60)
        except InputError:
            raise InputError(
                f"The link command runs {program}, which is neither clang nor a linker. Give the "
                "linker's own command, which `-v` or `-###` makes a compiler print."
            ) from None
        except ToolError as error:
            raise InputError(
                f"The link command does not work in {directory} ({error.cause}). Build first, and "
                "start the command with `cd FOLDER &&` if it runs elsewhere."
            ) from None
        commands = cc1.commands(plan.stderr)
        if len(commands) != 1 or "-cc1" in commands[0]:
            raise InputError(
                "The link command compiles sources too, or links nothing. Compile with -c, and "
                "give the command that links the objects."
            )
        words = commands[0][1:]
    return response.expand(words, str(directory))
