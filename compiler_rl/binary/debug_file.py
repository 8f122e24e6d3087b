"""Giving a stripped image the symbols of its separate debug file."""

import struct

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import InputError

_BUILD_ID = ".note.gnu.build-id"


def joined(image: bytes, debug: bytes) -> bytes:
    """Both files one after the other, and then a table of the sections of both."""
    stripped, symbols = Elf(image), Elf(debug)
    if _identity(stripped) != _identity(symbols):
        raise InputError("it is of another image. Give the one that was made from the same link.")
    order, word = "<" if image[5] == 1 else ">", "Q" if stripped.is_wide else "I"
    row = struct.Struct(f"{order}II4{word}II2{word}")
    table_at, count_at = (40, 60) if stripped.is_wide else (32, 48)
    (table,) = struct.unpack_from(order + word, debug, table_at)
    start = image.ljust(-len(image) % 8 + len(image), b"\0")
    both = bytearray(start + debug + bytes(-len(debug) % 8))
    struct.pack_into(order + word, both, table_at, len(both))
    both[count_at : count_at + 4] = debug[count_at : count_at + 4]
    loaded = {(each.name, each.address): each for each in stripped.sections}
    for number, section in enumerate(symbols.sections):
        name, kind, flags, address, offset, *rest = row.unpack_from(
            debug, table + number * row.size
        )
        if section.flags & elf.ALLOC and (own := loaded.get((section.name, section.address))):
            kind, offset = own.type, own.offset
        elif number:
            offset += len(start)
        both += row.pack(name, kind, flags, address, offset, *rest)
    return bytes(both)


def _identity(file: Elf) -> list[object]:
    sections = [each for each in file.sections if each.flags & elf.ALLOC and each.size]
    notes = [file.content(each) for each in sections if each.name == _BUILD_ID]
    return [*((each.name, each.address, each.size) for each in sections), *notes]
