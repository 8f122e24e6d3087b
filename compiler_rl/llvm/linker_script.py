"""The text of linker scripts: its words and brackets, and the names of files in it."""

import re
from collections.abc import Callable, Collection, Iterator

_COMMAND = re.compile(rb"\b(SECTIONS|INCLUDE|SEARCH_DIR|OUTPUT_FORMAT)\b")
_PIECE = re.compile(
    rb"""
    (?P<kept>
        (?<![\w.$~+*?\]-]) /\*.*?(?:\*/|\Z) | \#[^\n]*  # Comments. `obj/*.o` does not start one.
        | "(?!/)[^"\n]*"
        # lld finds the files of INPUT and GROUP below its --chroot or --sysroot by itself.
        | \b(?:INPUT|GROUP)\s*\( (?:[^()]|\([^()]*\))*+ \)
    )
    | (?P<flat> \bOUTPUT_FORMAT\s*\(\s*"?binary"?\s*\) )
    | " (?P<quoted> /[^"\n]* ) "
    | (?<=[\s({;:]) (?P<bare> /[^\s(){};"]+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_TOKEN = re.compile(
    r"""
    /\*.*?(?:\*/|\Z) | \#[^\n]*
    | (?P<token> "[^"]*" | (?:<<|>>|[-+*/&|^])?= | (?:(?![-+*/^]=)[\w.$/\\~+\[\]*?!^:@-])+ | \S )
    """,
    re.VERBOSE | re.DOTALL,
)


class Group(list["str | Group"]):
    """What a pair of brackets holds. A whole script is one too."""

    def __init__(self, bracket: str = "") -> None:
        self.bracket = bracket

    def words(self) -> Iterator[str]:
        """At any depth."""
        for item in self:
            if isinstance(item, Group):
                yield from item.words()
            elif item != ",":
                yield item


def parse(text: str, included: Callable[[str], str]) -> Group:
    """`included` gives the text of a file that the script includes. Errors are the linker's job."""
    open_groups = [Group()]
    for token in _tokens(text, included, ()):
        if token in ("(", "{"):
            open_groups[-1].append(group := Group(token))
            open_groups.append(group)
        elif token not in (")", "}"):
            open_groups[-1].append(token.strip('"'))
        elif len(open_groups) > 1:
            open_groups.pop()
    return open_groups[0]


def _tokens(text: str, included: Callable[[str], str], within: tuple[str, ...]) -> Iterator[str]:
    tokens = (match["token"] for match in _TOKEN.finditer(text) if match["token"])
    for token in tokens:
        if token != "INCLUDE":
            yield token
        elif (name := next(tokens, "").strip('"')) not in within:
            yield from _tokens(included(name), included, (*within, name))


def relocated(data: bytes, root: bytes, files: Collection[bytes]) -> bytes:
    """`data` with `root` before each absolute name or pattern of one of the link's `files`.

    Such are in `INCLUDE /src/memory.ld` and in `/build/fast.o(.text*)`. A request for a flat binary
    is dropped, as sizes are read from ELF. What is not a linker script is returned as it is.
    """
    if b"\0" in data or not _COMMAND.search(data):
        return data

    def edited(piece: re.Match[bytes]) -> bytes:
        if piece["kept"]:
            return piece[0]
        if piece["flat"]:
            return b""
        path = piece["quoted"] or piece["bare"]
        # A division such as `size /4`, and `/DISCARD/`, are not the start of any file's name.
        start = re.split(rb"[*?\[:]", path)[0]
        is_path = b"/" in start[1:] or any(name.startswith(start + b"/") for name in files)
        if start in files or (is_path and any(name.startswith(start) for name in files)):
            return piece[0].replace(path, root + path, 1)
        return piece[0]

    return _PIECE.sub(edited, data)
