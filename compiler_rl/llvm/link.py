"""Linking objects to learn the size of the program that they make."""

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.errors import ToolError
from compiler_rl.llvm import ar, lld, process, response
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

# Links any set of objects, with or without `main` or libraries, and drops only duplicates.
PLAIN_LINK = ("-e", "0", "--unresolved-symbols=ignore-all", "--allow-multiple-definition")
TIMEOUT_SECONDS = 3600
_ARGUMENTS = "compiler-rl-link"  # The stem of a staged link's response files.


class Input(NamedTuple):
    path: str  # Below the root of the link's own tree of folders.
    digest: str
    member: str | None = None  # Its name, if it is in the archive at `path`.
    module: str | None = None  # The module of the corpus that it is compiled from.
    # Not 0 if `ld -r` makes the file or member out of the neighbouring inputs with this number.
    partial_link: int = 0


@dataclasses.dataclass(frozen=True)
class Link:
    """An lld command with all that it reads, named by content, so that it can run anywhere."""

    arguments: tuple[str, ...]
    inputs: tuple[Input, ...]
    lto: str | None = None  # "full" or "thin".
    is_users: bool = True  # False for the stand-in of an LTO corpus that came without its link.
    # The digest of the stored link, whatever objects have been put into it since.
    origin: str = ""
    directory: str = ""  # Where the link runs, below the root of its tree.

    def with_objects(self, digests: Mapping[str, str]) -> "Link":
        """The same link of other objects, given by module."""
        inputs = (
            each._replace(digest=digests.get(each.module or "", each.digest))
            for each in self.inputs
        )
        return dataclasses.replace(self, inputs=tuple(inputs))

    def stage(self, toolchain: Toolchain, paths: Mapping[str, Path], folder: Path) -> list[str]:
        """Lays out the inputs in the new `folder`, and returns the command to run there.

        Files keep their names and archives their members, as a linker script may select by both.
        A name may start with `..`, so `folder` can be a symbolic link into a tree that is made
        beside it. Put `folder` inside a temporary folder, and remove that one afterwards.
        """
        root = self.root(folder)
        (root / self.directory).mkdir(parents=True, exist_ok=True)
        if self.directory:
            folder.symlink_to((root / self.directory).absolute())
        for name, inputs in self._by_file().items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(root / name):  # The link may have two names for one file.
                _make_file(root / name, inputs, toolchain, paths)
        arguments = response.write(self.arguments, folder / _ARGUMENTS)
        # The command is the same wherever the link is staged.
        arguments = [word and f"@{os.path.basename(word)}" for word in arguments]
        return [str(toolchain.tool("ld.lld")), *arguments, lld.ONE_JOB, "--threads=1"]

    def root(self, folder: Path) -> Path:
        """What the paths of the inputs start from, if the link is staged in `folder`."""
        return folder.with_name(f"{folder.name}.tree") if self.directory else folder

    def _by_file(self) -> dict[str, list[Input]]:
        files = collections.defaultdict(list)
        for each in self.inputs:
            files[each.path].append(each)
        return files


def _make_file(
    path: Path, inputs: Sequence[Input], toolchain: Toolchain, paths: Mapping[str, Path]
) -> None:
    """Makes the object, script or archive at `path` out of its `inputs`."""
    if inputs[0].member is None and not inputs[0].partial_link:
        path.symlink_to(paths[inputs[0].digest].absolute())
        return
    members = []
    for number, group in itertools.groupby(inputs, lambda each: each.partial_link):
        parts = [(each.member or "", paths[each.digest]) for each in group]
        if number:
            members.append((parts[0][0], link_partially(toolchain, [part for _, part in parts])))
        else:
            members += [(name, part.read_bytes()) for name, part in parts]
    path.write_bytes(members[0][1] if inputs[0].member is None else ar.pack(members))


def link_partially(toolchain: Toolchain, objects: Sequence[Path]) -> bytes:
    """The one object that `ld.lld -r` makes of `objects`."""
    with scratch.directory() as folder:
        listing = response.write([str(each.absolute()) for each in objects], folder / "objects")
        command = [str(toolchain.tool("ld.lld")), "-r", *listing, "-o", str(folder / "joined.o")]
        process.run(command, timeout=TIMEOUT_SECONDS)
        return (folder / "joined.o").read_bytes()


def link_objects(toolchain: Toolchain, objects: Sequence[Path], output: Path) -> bytes:
    """Links `objects` in order, without garbage collection."""
    listing = response.write([str(each) for each in objects], output)
    command = [str(toolchain.tool("ld.lld")), *PLAIN_LINK, *listing, "-o", str(output)]
    try:
        process.run(command, timeout=TIMEOUT_SECONDS)
    except ToolError as error:
        # `ignore-all` does not cover these, and a sample of a program's modules often has some.
        if not re.search("undefined (hidden|protected|internal) symbol", error.cause):
            raise
        process.run([*command, "--noinhibit-exec"], timeout=TIMEOUT_SECONDS)
    return output.read_bytes()
