"""Static libraries: reading GNU, BSD and thin archives, and writing one for lld.

An archive is a magic line, and then for each member a header of 60 bytes and the content, padded
to an even length. A thin archive has no contents: its members are the files that it names.
"""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # How it starts; the second is for Darwin.

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_NAME_TABLE = b"//"
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED", b"__.SYMDEF_64")


def members(
    path: str | os.PathLike[str], wanted: tuple[bytes, ...] = (b"",)
) -> Iterator[tuple[str, bytes]]:
    """The name and content of each member that starts with one of `wanted`.

    A file that is no archive has none. Raises `ValueError` if it is damaged, or is a thin archive
    that names a missing file.
    """
    with open(path, "rb") as file:
        magic = file.read(len(MAGIC))
        if magic not in (MAGIC, THIN_MAGIC):
            return
        for name, size in _entries(file, is_thin=magic == THIN_MAGIC):
            if magic == MAGIC:
                if (head := file.read(min(size, 4))).startswith(wanted):
                    yield name, head + file.read(size - len(head))
                continue
            place = os.path.join(os.path.dirname(path), name)
            if not os.path.isfile(place):
                raise ValueError(f"its member {place} is missing")
            with open(place, "rb") as own:
                if (head := own.read(4)).startswith(wanted):
                    yield name, head + own.read()


def _entries(file: BinaryIO, is_thin: bool) -> Iterator[tuple[str, int]]:
    """Each member's name and size, while `file` is at the start of its content."""
    length, long_names = os.fstat(file.fileno()).st_size, b""
    while header := file.read(_HEADER_BYTES):
        if header[58:] != b"`\n":
            raise ValueError("a member's header is malformed")
        name, size = header[:16].rstrip(), _number(header[48:58])
        is_table = name == _NAME_TABLE or name in _INDEXES
        stored = size if is_table or not is_thin else 0
        if file.tell() + stored > length:
            raise ValueError("it ends in the middle of a member")
        end = file.tell() + stored + stored % 2
        if name == _NAME_TABLE:
            long_names = file.read(size)
        elif name.startswith(b"#1/"):  # BSD puts a long name before the content.
            if (name_bytes := _number(name[3:])) > stored:
                raise ValueError("a member's name is longer than the member")
            name, size = file.read(name_bytes).rstrip(b"\0"), size - name_bytes
            is_table = name in _INDEXES
        elif not is_table:
            if name.startswith(b"/"):  # GNU gives the place of a long name in its table.
                start = _number(name[1:].rstrip(b" /"))
                if (stop := long_names.find(b"\n", start)) < 0:
                    raise ValueError("a member's name is not in its table of names")
                name = long_names[start:stop]
            name = name.removesuffix(b"/")
        if not is_table:
            yield os.fsdecode(name), size
        file.seek(end)


def _number(field: bytes) -> int:
    if not field.strip().isdigit():
        raise ValueError(f"a member's header has {field!r} in place of a number")
    return int(field)


def pack(contents: Iterable[tuple[str, bytes]]) -> bytes:
    """An archive without a symbol index, which lld does not read."""
    names, parts = b"", []
    for name, data in contents:
        parts.append(_member(f"/{len(names)}", data))
        names += os.fsencode(name) + b"/\n"
    return b"".join([MAGIC, _member("//", names), *parts])


def _member(name: str, data: bytes) -> bytes:
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n"
    return header.encode() + data + b"\n" * (len(data) % 2)
