"""Static libraries: reading GNU, BSD and thin archives, and writing one for lld."""

import os
from collections.abc import Iterable, Iterator

BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # How it starts; the second is for Darwin.

MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED", b"__.SYMDEF_64")


def members(
    path: str | os.PathLike[str], wanted: tuple[bytes, ...] = (b"",)
) -> Iterator[tuple[str, bytes]]:
    """The name and content of each member that starts with one of `wanted`.

    A file that is no archive has none. Raises `ValueError` if it is damaged.
    """
    with open(path, "rb") as file:
        magic, long_names = file.read(len(MAGIC)), b""
        while magic in (MAGIC, _THIN_MAGIC) and (header := file.read(_HEADER_BYTES)):
            name, size = header[:16].rstrip(), int(header[48:58])
            if size < 0:
                raise ValueError("a member has a negative size")
            end = file.tell() + size + size % 2
            if name == b"//":
                long_names = file.read(size)
            elif name.startswith(b"#1/"):
                size -= int(name[3:])
                name = file.read(int(name[3:])).rstrip(b"\0")
            elif name not in _INDEXES:
                if name.startswith(b"/"):
                    start = int(name[1:].rstrip(b" /"))
                    name = long_names[start : long_names.index(b"\n", start)]
                name = name.removesuffix(b"/")
            if name != b"//" and name not in _INDEXES:
                if magic == _THIN_MAGIC:
                    end = file.tell()
                    with open(os.path.join(os.path.dirname(path), os.fsdecode(name)), "rb") as own:
                        if (head := own.read(4)).startswith(wanted):
                            yield os.fsdecode(name), head + own.read()
                elif (head := file.read(min(size, 4))).startswith(wanted):
                    yield os.fsdecode(name), head + file.read(size - len(head))
            file.seek(end)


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
