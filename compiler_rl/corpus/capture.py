"""Making a link independent of the build tree, and finding the corpus's modules in it.

`ld.lld --reproduce` lists all that a link reads: start-up code, scripts and libraries. An input
with the content of a module's object is that module, even inside an archive or under another name.
"""

import dataclasses
import hashlib
import os
import tarfile
from collections.abc import Mapping
from pathlib import Path

from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import ar, lld, process, response
from compiler_rl.llvm.elf import Elf
from compiler_rl.llvm.link import PLAIN_LINK, TIMEOUT_SECONDS, Input, Link
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import files


class Inputs:
    """Files by the digest of their content, kept in a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, Path] = {}

    def add(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if digest not in self.paths:
            self.paths[digest] = self.folder / digest
            self.paths[digest].write_bytes(data)
        return digest


def capture(
    command: LinkCommand, objects: Mapping[str, Path], toolchain: Toolchain, store: Inputs
) -> Link:
    """The link of `command`. `objects` are where the build put each module's object."""
    modules = {files.digest(path): name for name, path in objects.items() if path.is_file()}
    arguments: list[str] = []
    inputs = []
    with tarfile.open(_reproduce(command, toolchain, store.folder)) as archive:
        for entry in archive:
            content = archive.extractfile(entry)
            path, data = entry.name.partition("/")[2], content.read() if content else b""
            if path == "response.txt":
                arguments = lld.without_side_effects(response.split(os.fsdecode(data)))
            elif path != "version.txt":
                inputs += _inputs_of(path, data, modules, store)
    if not any(each.module for each in inputs):
        raise InputError(
            f"The link of {command.output} reads no object that the compile commands make. "
            "Give the commands of one and the same build, and run that build first."
        )
    return Link(tuple(arguments), tuple(inputs))


def stand_in(modules: list[str]) -> Link:
    """The plain link, for bitcode. Nothing says what is used, so LTO must keep every symbol."""
    inputs = tuple(Input(f"{number}.o", "", module=name) for number, name in enumerate(modules))
    arguments = (*PLAIN_LINK, "--undefined-glob=*", *(each.path for each in inputs))
    return Link(arguments, inputs, is_users=False)


def verify(link: Link, binary: Path, toolchain: Toolchain, store: Inputs) -> str:
    """Links again, and says whether that gives the size of the user's `binary`."""
    folder, output = store.folder / "staged", store.folder / "relinked"
    command = [*link.stage(toolchain, store.paths, folder), "-o", str(output)]
    try:
        process.run(command, cwd=folder, timeout=TIMEOUT_SECONDS)
    except ToolError as error:
        raise InputError(
            f"The link of {binary} fails with the corpus's own objects ({error.cause}). "
            "Check that the build is up to date, and that it links without a policy."
        ) from None
    ours = Elf(output.read_bytes()).sizes()
    if not binary.is_file():
        return f"{binary} does not exist, so the relinked program's size is not checked against it."
    theirs = Elf(binary.read_bytes()).sizes()
    if ours == theirs:
        return f"Relinking reproduces the size of {binary}: {_describe(ours)}."
    return (
        f"Relinking does NOT reproduce the size of {binary}: it has {_describe(theirs)}, and the "
        f"relinked program {_describe(ours)}. Gains will be against the latter. The usual causes "
        "are a build that is out of date, or made with a policy, another compiler or linker."
    )


def _describe(sizes: tuple[int, int, int]) -> str:
    return "{:,} bytes of text, {:,} of data and {:,} of bss".format(*sizes)


def _reproduce(command: LinkCommand, toolchain: Toolchain, folder: Path) -> Path:
    archive, listing = folder / "link.tar", folder / "capture.rsp"
    # A script's INCLUDE and INPUT look in the current folder, which will be another one.
    arguments = [*lld.without_side_effects(command.arguments), f"-L{command.directory}"]
    listing.write_text(response.join(arguments), errors="surrogateescape")
    linker = str(toolchain.tool("ld.lld"))
    try:
        process.run(
            [linker, f"@{listing}", f"--reproduce={archive}", "-o", str(folder / "captured")],
            cwd=command.directory,
            timeout=TIMEOUT_SECONDS,
        )
    except ToolError as error:
        raise InputError(
            f"{linker} cannot link {command.output} ({error.cause}). Build first. Sizes are "
            "measured with lld for ELF, so the link must work with -fuse-ld=lld."
        ) from None
    return archive


def _inputs_of(path: str, data: bytes, modules: Mapping[str, str], store: Inputs) -> list[Input]:
    """One input, or one per member for an archive that holds a module."""
    digest = store.add(data)
    if data.startswith(ar.MAGIC):
        members = list(ar.members(store.paths[digest]))
        if any(hashlib.sha256(member).hexdigest() in modules for _, member in members):
            named = [(name, store.add(member)) for name, member in members]
            return [Input(path, each, name, modules.get(each)) for name, each in named]
    return [Input(path, digest, module=modules.get(digest))]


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
