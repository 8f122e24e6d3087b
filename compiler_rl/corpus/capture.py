"""Making a link independent of the build tree, and finding the corpus's modules in it.

lld lists all that a link reads: start-up code, scripts and libraries. Each file is kept under the
name by which the link read it, since a script may select by that name. An input with the content of
a module's object is that module, even inside an archive or under another name.
"""

import collections
import dataclasses
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import ar, linker_script, lld, process, response, script_memory
from compiler_rl.llvm.link import PLAIN_LINK, TIMEOUT_SECONDS, Input, Link
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import files

# lld prints each file as it opens it, and stops before it would optimise, generate code or link.
_LIST_INPUTS = ("--verbose", "--lto-O0", "--plugin-opt=emit-llvm", "--no-fatal-warnings")
_LOGGED_FILE = re.compile(r"^[^:\n]*lld[^:\n]*: (.*)$", re.MULTILINE)


class Inputs:
    """Files by the digest of their content, kept in a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, Path] = {}

    def add(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if digest not in self.paths:
            (self.folder / digest).write_bytes(data)
            self.paths[digest] = self.folder / digest
        return digest


def capture(
    command: LinkCommand, objects: Mapping[str, Path], toolchain: Toolchain, store: Inputs
) -> Link:
    """The link of `command`. `objects` are where the build put each module's object."""
    directory = Path(os.path.realpath(command.directory))
    root = os.path.relpath("/", directory)
    arguments = lld.without_side_effects(command.plain.arguments)
    names = _files_read(command, arguments, toolchain, store.folder)
    absolute = [os.fsencode(name) for name in names if name.startswith("/")]
    blobs, modules = lld.binary_inputs(arguments), _Modules(objects)
    inputs = []
    for name in names:
        source, path = directory / name, _below_root(directory / name)
        data = source.read_bytes()
        if name not in blobs:
            if members := _members_to_keep_apart(source, data, modules):
                for member, content in members:
                    digest = store.add(content)
                    inputs.append(Input(path, digest, member, modules.find(digest, Path(member))))
                continue
            data = linker_script.relocated(data, os.fsencode(root), absolute)
            if script_memory.WITH_ROOM[0] in arguments:
                data = script_memory.with_room(data)
        digest = store.add(data)
        inputs.append(Input(path, digest, module=modules.find(digest, source)))
    relocated = lld.relocated(arguments, root)
    return Link(tuple(relocated), tuple(inputs), directory=str(directory).lstrip("/"))


def stand_in(modules: list[str]) -> Link:
    """The plain link, for bitcode. Nothing says what is used, so LTO must keep every symbol."""
    inputs = tuple(Input(f"{number}.o", "", module=name) for number, name in enumerate(modules))
    arguments = (*PLAIN_LINK, "--undefined-glob=*", *(each.path for each in inputs))
    return Link(arguments, inputs, is_users=False)


def with_lto(link: Link, commands: list[tuple[str, ...]]) -> Link:
    """`link`, knowing its kind of LTO from the `-cc1` commands of its modules."""
    uses_fat = "--fat-lto-objects" in link.arguments
    kinds = {
        "thin" if "-flto=thin" in words else "full"
        for words in commands
        if any(word.startswith("-flto=") for word in words)
        and ("-emit-llvm-bc" in words or uses_fat)
    }
    return dataclasses.replace(link, lto=max(kinds, default=None))


class _Modules:
    """The modules by the digest of the object that the build made of each."""

    def __init__(self, objects: Mapping[str, Path]) -> None:
        self._objects = {name: path.resolve() for name, path in objects.items() if path.is_file()}
        self._names = collections.defaultdict[str, list[str]](list)
        for name, path in self._objects.items():
            self._names[files.digest(path)].insert(0, name)

    def find(self, digest: str, path: Path) -> str | None:
        """Of several modules with the same object, the one whose path is most like `path`."""

        def likeness(name: str) -> tuple[bool, bool]:
            return self._objects[name] == path.resolve(), self._objects[name].name == path.name

        return max(self._names.get(digest, ()), key=likeness, default=None)


def _files_read(
    command: LinkCommand, arguments: Sequence[str], toolchain: Toolchain, folder: Path
) -> list[str]:
    """Each file that the link reads, as the link names it."""
    linker = str(toolchain.tool("ld.lld"))
    listing = response.write(arguments, folder / "capture")
    try:
        log = process.run(
            [linker, *listing, *_LIST_INPUTS, "-o", str(folder / "unused")],
            cwd=command.directory,
            timeout=TIMEOUT_SECONDS,
        ).stderr
    except ToolError as error:
        raise InputError(
            f"{linker} cannot link {command.output} ({error.cause}). Build first. Sizes are "
            "measured with lld for ELF, so the link must work with -fuse-ld=lld."
        ) from None
    names = dict.fromkeys([*_LOGGED_FILE.findall(log), *lld.files_read_late(arguments)])
    return [name for name in names if os.path.isfile(command.directory / name)]


def _below_root(path: Path) -> str:
    """Keeps each `..`, because the link can follow one only out of a folder that exists."""
    relative = str(PurePosixPath(*path.parts[1:]))
    if os.path.normpath(relative).startswith("../"):
        raise InputError(f"The link reads {path}, which leads above /. Give it a plainer name.")
    return relative


def _members_to_keep_apart(source: Path, data: bytes, modules: _Modules) -> list[tuple[str, bytes]]:
    """The members of an archive that holds a module, or that is thin and so holds only names."""
    if not data.startswith((ar.MAGIC, ar.THIN_MAGIC)):
        return []
    try:
        members = list(ar.members(source))
    except ValueError as error:
        raise InputError(f"The archive {source} is damaged: {error}. Build it again.") from None
    digests = (hashlib.sha256(content).hexdigest() for _, content in members)
    if data.startswith(ar.THIN_MAGIC) or any(modules.find(each, source) for each in digests):
        return members
    return []
