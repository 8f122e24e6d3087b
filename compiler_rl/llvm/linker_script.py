"""Editing a linker script for a link whose files have been moved below another root."""

import re
from collections.abc import Collection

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
