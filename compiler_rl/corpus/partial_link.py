"""Finding the modules that reach a link inside another object, as `ld -r` makes one.

The final link does not say how its inputs were made. But an object names the sources that it came
from, and a guess can be tested by repeating the partial link.
"""

import collections
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from compiler_rl.binary.elf import Elf
from compiler_rl.corpus import relink
from compiler_rl.corpus.capture import Inputs
from compiler_rl.errors import ToolError
from compiler_rl.llvm import ar
from compiler_rl.llvm.link import Input, Link, link_partially
from compiler_rl.llvm.toolchain import Toolchain

_RELOCATABLE = (b"\1\0", b"\0\1")  # An ELF header's type, in either byte order.


class Built(NamedTuple):
    """What the build made of a module."""

    source: str
    object: Path


class _Unlinked(NamedTuple):
    name: str
    source: bytes  # The name in its object's symbol of type FILE.
    functions: frozenset[str]
    data: bytes


_BySource = Mapping[bytes, list[_Unlinked]]


def resolve(
    link: Link, built: Mapping[str, Built], toolchain: Toolchain, store: Inputs
) -> tuple[Link, dict[str, str]]:
    """`link`, with each partial link of modules taken apart into those modules.

    Also returns the modules that are in an object which cannot be made again, with its name.
    """
    linked = {each.module for each in link.inputs}
    unlinked = collections.defaultdict[bytes, list[_Unlinked]](list)
    for module in _unlinked({name: each for name, each in built.items() if name not in linked}):
        unlinked[module.source].append(module)
    if not unlinked:
        return link, {}
    inputs, hidden = list[Input](), dict[str, str]()
    for whole in link.inputs:
        pieces = list[Input]()
        for piece in [] if whole.module else _objects_in(whole, unlinked, store):
            data = store.paths[piece.digest].read_bytes()
            inside = _modules_inside(data, unlinked)
            if inside and _link_to(data, inside, toolchain, store):
                piece = piece._replace(partial_link=len(inputs) + len(pieces) + 1)
                pieces += [piece._replace(digest=store.add(m.data), module=m.name) for m in inside]
            else:
                name = os.path.basename(piece.path) + (f"({piece.member})" if piece.member else "")
                hidden |= {module.name: name for module in inside if module.functions}
                pieces.append(piece)
        inputs += pieces if any(piece.partial_link for piece in pieces) else [whole]
    return dataclasses.replace(link, inputs=tuple(inputs)), hidden


def _unlinked(built: Mapping[str, Built]) -> Iterator[_Unlinked]:
    for name, (source, path) in built.items():
        if path.is_file() and _is_object(data := path.read_bytes()):
            file_symbol = os.fsencode(os.path.basename(source))
            yield _Unlinked(name, file_symbol, Elf(data).function_names(), data)


def _objects_in(whole: Input, unlinked: _BySource, store: Inputs) -> list[Input]:
    """`whole` itself, or the members of an archive that has an unlinked module in one of them."""
    if whole.member is not None:
        return [whole]
    members = list(ar.members(store.paths[whole.digest]))
    if not any(_modules_inside(data, unlinked) for _, data in members):
        return [whole]
    return [Input(whole.path, store.add(data), name) for name, data in members]


def _modules_inside(data: bytes, unlinked: _BySource) -> list[_Unlinked]:
    """The modules whose source and functions the object `data` has, in its own order."""
    if not _is_object(data):
        return []
    elf = Elf(data)
    tables = (each for each in elf.sections if each.name == ".strtab")
    strings = [s for each in tables for s in data[each.offset :][: each.size].split(b"\0")]
    named = [module for string in dict.fromkeys(strings) for module in unlinked.get(string, ())]
    functions = elf.function_names() if named else frozenset()
    # A source that is built twice gives two modules, and only one of them is here.
    distinct = {(each.source, each.functions): each for each in reversed(named)}
    return [each for each in named if each in distinct.values() and each.functions <= functions]


def _link_to(data: bytes, modules: list[_Unlinked], toolchain: Toolchain, store: Inputs) -> bool:
    """Whether a partial link of `modules` has the sections and functions of the object `data`."""
    try:
        objects = [store.paths[store.add(module.data)] for module in modules]
        ours, theirs = Elf(link_partially(toolchain, objects)), Elf(data)
    except ToolError:
        return False
    # Linkers differ in how much of the unwind tables they merge this early.
    sizes = [relink.section_sizes(each) | {".eh_frame": 0} for each in (ours, theirs)]
    return sizes[0] == sizes[1] and ours.function_names() == theirs.function_names()


def _is_object(data: bytes) -> bool:
    return data.startswith(b"\x7fELF") and data[16:18] in _RELOCATABLE
