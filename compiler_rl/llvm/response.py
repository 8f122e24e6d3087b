"""Response files (`@FILE`), read as clang and lld read them on Unix."""

import os
from collections.abc import Iterable

_MAX_DEPTH = 32


def expand(words: Iterable[str], directory: str = "", depth: int = 0) -> list[str]:
    """`words` with each response file replaced by its content. One that cannot be read stays."""
    expanded = []
    for word in words:
        path = os.path.join(directory, word[1:])
        # Only regular files: reading a pipe would leave nothing for the compiler.
        if word.startswith("@") and depth < _MAX_DEPTH and os.path.isfile(path):
            try:
                with open(path, "rb") as file:
                    inner = split(_decode(file.read()))
                if word not in inner:
                    expanded += expand(inner, directory, depth + 1)
                    continue
            except OSError:
                pass
        expanded.append(word)
    return expanded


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


def _decode(data: bytes) -> str:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", errors="replace")
    return os.fsdecode(data.removeprefix(b"\xef\xbb\xbf"))
