"""Response files (`@FILE`), read as clang and lld read them on Unix."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from compiler_rl.errors import InputError

MAX_BYTES = 64 << 20  # Of all the response files of one command.
_MAX_DEPTH = 32
_MAX_FILES = 100_000
_SAFE_COMMAND_BYTES = 100_000  # Linux takes at least 128 KiB.
_RUN_PATHS = ("@rpath", "@loader_path", "@executable_path")  # For Mach-O; they are not files.


def expand(words: Iterable[str], directory: str = "") -> list[str]:
    """`words` with each response file replaced by its content.

    One that cannot be read, includes itself or is over a limit stays, for the compiler to report.
    """
    return _Expansion(directory).of(words, ())


def expand_all(words: Iterable[str], directory: Path) -> list[str]:
    """Like `expand`, but a response file that would stay is an `InputError`."""
    expansion = _Expansion(str(directory))
    expanded = expansion.of(words, ())
    if expansion.problem:
        raise InputError(expansion.problem)
    return expanded


class _Expansion:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._bytes = self._files = 0
        self.problem = ""  # The first.

    def of(self, words: Iterable[str], including: tuple[str, ...]) -> list[str]:
        expanded = []
        for word in words:
            if not word.startswith("@") or word.startswith(_RUN_PATHS):
                expanded.append(word)
                continue
            path = os.path.join(self._directory, word[1:])
            try:
                expanded += self.of(self._read(path, including), (*including, path))
            except ValueError as error:
                self.problem = self.problem or f"The response file {path} {error}."
                expanded.append(word)
        return expanded

    def _read(self, path: str, including: tuple[str, ...]) -> list[str]:
        # Only regular files: reading a pipe would leave nothing for the compiler.
        if not os.path.isfile(path):
            raise ValueError(
                "is missing. Ninja deletes them after a build: make the database with "
                "`ninja -t compdb -x`, and keep that of a link with `ninja -d keeprsp`"
            )
        if path in including or len(including) >= _MAX_DEPTH:
            raise ValueError("includes itself. Correct it")
        try:
            self._bytes, self._files = self._bytes + os.path.getsize(path), self._files + 1
            if self._bytes > MAX_BYTES or self._files > _MAX_FILES:
                raise ValueError(
                    f"takes its command past {MAX_BYTES >> 20} MiB or {_MAX_FILES:,} such files. "
                    "Check its name"
                )
            with open(path, "rb") as file:
                text = _decode(file.read())
        except OSError as error:
            raise ValueError(f"cannot be read: {error.strerror}") from None
        if "\0" in text:
            raise ValueError("is not text. Check its name")
        return split(text)


def split(text: str) -> list[str]:
    """Unlike in a shell, a backslash escapes in both kinds of quotes, and nothing is a comment."""
    words, word, quote = [], "", ""
    characters = iter(text)
    for character in characters:
        if character == "\\":
            word += next(characters, "\\")
        elif character == quote:
            quote = ""
        elif not quote and character in "\"'":
            quote = character
        elif quote or character not in " \t\r\n":
            word += character
        elif word:
            words.append(word)
            word = ""
    return [*words, word] if word else words


def join(words: Iterable[str]) -> str:
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words)
    return "".join(f'"{word}"\n' for word in escaped)


def write(words: Sequence[str], stem: Path) -> list[str]:
    """Puts `words` into response files named after `stem`, and returns the arguments to pass.

    LLVM drops an empty word from a response file, so those stay among the arguments.
    """
    arguments: list[str] = []
    for is_text, run in itertools.groupby(words, bool):
        if is_text:
            path = stem.with_name(f"{stem.name}{len(arguments) or ''}.rsp")
            path.write_bytes(os.fsencode(join(run)))
            arguments.append(f"@{path}")
        else:
            arguments += run
    return arguments


@contextlib.contextmanager
def shortened(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """Arguments that mean `words`, and fit on a command line, for the length of the block."""
    if sum(len(word) + 9 for word in words) < _SAFE_COMMAND_BYTES:
        yield words
        return
    from compiler_rl.storage import scratch

    with scratch.directory() as folder:
        yield write(words, folder / "arguments")


def _decode(data: bytes) -> str:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", errors="replace")
    return os.fsdecode(data.removeprefix(b"\xef\xbb\xbf"))
