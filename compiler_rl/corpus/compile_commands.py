"""Reading a compilation database. Its commands are split into words, never given to a shell."""

import dataclasses
import itertools
import os
import re
import shlex
from pathlib import Path
from typing import Any

from compiler_rl.errors import InputError
from compiler_rl.llvm import cc1
from compiler_rl.storage import files

_WRAPPERS = frozenset(
    {"ccache", "sccache", "distcc", "icecc", "compiler-rl-cc", "env", "exec", "time", "nice"}
)
_COMPILER = re.compile(
    r"(.*-)?(clang|clang\+\+|gcc|g\+\+|cc|c\+\+)"
    r"(?!-(ar|nm|ranlib|format|tidy|scan-deps)\b)(-.*|[\d.]*)"
)
_SEPARATORS = frozenset({"&&", "||", ";", "|"})
_SOURCE_SUFFIXES = frozenset(
    {".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".m", ".mm", ".ccm", ".cppm", ".cxxm", ".ixx"}
)


@dataclasses.dataclass(frozen=True)
class CompileCommand:
    directory: Path
    source: Path
    arguments: tuple[str, ...]  # The compiler first, without any wrapper. Empty for other work.

    @property
    def precompiled_header(self) -> Path | None:
        """The file that this command makes, if that is a precompiled header."""
        output = cc1.value_of(self.arguments, "-o") or ""
        made = Path(os.path.normpath(self.directory / output))
        return made if output.endswith((".pch", ".gch")) else None

    @property
    def has_c_suffix(self) -> bool:
        """A guess, for messages about entries that clang cannot be asked about."""
        return self.source.suffix.lower() in _SOURCE_SUFFIXES

    @property
    def seems_c_family(self) -> bool:
        """Whether it is a failed module, and not a link or assembly, if clang refuses it."""
        is_assembly = self.source.suffix.lower() in (".s", ".sx", ".asm")
        return self.has_c_suffix or ("-c" in self.arguments and not is_assembly)


def read(path: Path) -> list[CompileCommand]:
    """The entries of a compile_commands.json, or of the one in the folder `path`."""
    if path.is_dir():
        path = path / "compile_commands.json"
    entries = files.parse_json(_as_list(files.read_text(path)), path)
    if not isinstance(entries, list) or not entries:
        raise InputError(
            f"{path} lists no compile commands. Generate it with CMake's "
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON, Meson, `ninja -t compdb -x` or Bear."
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
    return list(dict.fromkeys(commands))  # `bear --append` and Ninja repeat entries.


def _as_list(text: str) -> str:
    """Clang's `-MJ` ends each entry with a comma, and people join those with or without `[]`."""
    text = text.rstrip()
    if text.lstrip().startswith("{") and text.endswith(","):
        return f"[{text[:-1]}]"
    if text.endswith("]") and (entries := text[:-1].rstrip()).endswith(","):
        return f"{entries[:-1]}]"
    return text


def _parse(entry: Any, base: Path) -> CompileCommand:
    directory = base / files.as_system_text(entry["directory"])
    source = Path(os.path.normpath(directory / files.as_system_text(entry["file"])))
    if entry.get("arguments") is not None:
        steps = [entry["arguments"]]
        if not isinstance(steps[0], list) or not all(isinstance(word, str) for word in steps[0]):
            raise TypeError("the arguments are not a list of strings")
    else:
        try:
            steps = _steps(entry["command"])
        except ValueError:
            if source.suffix.lower() in _SOURCE_SUFFIXES:
                raise
            steps = []  # A custom rule may use shell syntax that a compile never does.
    steps = [list(map(files.as_system_text, step)) for step in steps]
    if any("\0" in word for step in (*steps, [str(directory), str(source)]) for word in step):
        raise ValueError("it holds a NUL character")
    for step in map(without_wrappers, steps):
        if step[:1] == ["cd"] and len(step) == 2:
            directory = directory / step[1]
        elif _compiles(step, source):
            return CompileCommand(directory, source, tuple(step))
    return CompileCommand(directory, source, ())


def is_compiler(name: str) -> bool:
    """Whether a program of this name is clang or GCC."""
    return bool(_COMPILER.fullmatch(name))


def _steps(command: object) -> list[list[str]]:
    """The simple commands of a shell line, each up to its first redirection."""
    if not isinstance(command, str):
        raise TypeError("the command is not a string")
    return [
        list(itertools.takewhile(lambda word: not re.match(r"\d?>", word), words))
        for is_separator, words in itertools.groupby(shlex.split(command), _SEPARATORS.__contains__)
        if not is_separator
    ]


def without_wrappers(words: list[str]) -> list[str]:
    """Drops ccache and its like, `env`, `cmake -E env` and their variable settings."""
    while words:
        if words[1:3] == ["-E", "env"]:
            words = words[3:]
        elif os.path.basename(words[0]) in _WRAPPERS or re.match(r"\w+=", words[0]):
            words = words[1:]
        else:
            break
    return words


def _compiles(words: list[str], source: Path) -> bool:
    """Whether `words` run a compiler. Nothing else is ever started, not even for `--version`."""
    if not words or "-cc1" in words[1:2]:  # Bear may list the driver's own child as well.
        return False
    if is_compiler(os.path.basename(words[0])):
        return True
    # A compiler of another name, such as emcc or armclang; but not `sh -c` or `python -c`.
    names_source = any(os.path.basename(word) == source.name for word in words[1:])
    return "-c" in words and "-o" in words and names_source
