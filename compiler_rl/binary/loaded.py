"""Whether two images put the same bytes at the same addresses.

Symbols and debug information are not loaded. The build ID is, but it is a hash of those too.
"""

import hashlib
import re

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf

# The note's header in either byte order, with the ID's length. A script may put it in any section.
_BUILD_ID = re.compile(
    rb"(?:\x04\0{3}(.)\0{3}\x03\0{3}|\0{3}\x04\0{3}(.)\0{3}\x03)GNU\0", re.DOTALL
)


def digest(file: Elf) -> str:
    return hashlib.sha256(repr(sorted(_sections(file).items())).encode()).hexdigest()


def differing(a: Elf, b: Elf) -> list[str]:
    """The names of the sections whose bytes, address or size differ, or that one image lacks."""
    first, second = _sections(a), _sections(b)
    return [name for name in first | second if first.get(name) != second.get(name)]


def _sections(file: Elf) -> dict[str, list[tuple[int, int | None, int, str]]]:
    found: dict[str, list[tuple[int, int | None, int, str]]] = {}
    for section in file.sections:
        if section.flags & elf.ALLOC and section.size:
            content = b"" if section.type == elf.NOBITS else file.content(section)
            place = section.address, file.load_address(section), section.size
            hashed = hashlib.sha256(_without_build_id(content)).hexdigest()
            found.setdefault(section.name, []).append((*place, hashed))
    return found


def _without_build_id(content: bytes) -> bytes:
    if note := _BUILD_ID.search(content):
        return content[: note.end()] + content[note.end() + ord(note[1] or note[2]) :]
    return content
