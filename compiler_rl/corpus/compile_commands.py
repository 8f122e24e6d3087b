"""Reading a compilation database."""

import dataclasses
import os
import shlex
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError
from compiler_rl.storage import files

_WRAPPERS = frozenset({"ccache", "sccache", "distcc", "icecc", "compiler-rl-cc"})


@dataclasses.dataclass(frozen=True)
class CompileCommand:
    directory: Path
    source: Path
    arguments: tuple[str, ...]  # The compiler first, without any wrapper.


def read(path: Path) -> list[CompileCommand]:
    """The entries of a compile_commands.json, or of the one in the folder `path`."""
    if path.is_dir():
        path = path / "compile_commands.json"
    entries = files.read_json(path)
    if not isinstance(entries, list) or not entries:
        raise InputError(
            f"{path} lists no compile commands. Generate it with CMake's "
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON, Meson, `ninja -t compdb` or Bear."
        )
    commands = []
    for number, entry in enumerate(entries, 1):
        try:
            commands.append(_parse(entry, path.absolute().parent))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f'Entry {number} of {path} needs "directory", "file" and a well-formed "command" '
                f'or "arguments" ({type(error).__name__}: {error}). Generate the file again.'
            ) from None
    return commands


def _parse(entry: Any, base: Path) -> CompileCommand:
    arguments = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"] + "")
    if not isinstance(arguments, list) or not all(isinstance(word, str) for word in arguments):
        raise TypeError("the arguments are not a list of strings")
    while arguments and os.path.basename(arguments[0]) in _WRAPPERS:
        arguments = arguments[1:]
    directory = base / entry["directory"]
    source = Path(os.path.normpath(directory / entry["file"]))
    return CompileCommand(directory, source, tuple(arguments))
