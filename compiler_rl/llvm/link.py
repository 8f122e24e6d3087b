"""Linking objects to learn the size of the program that they make."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.errors import ToolError
from compiler_rl.llvm import ar, lld, process, response
from compiler_rl.llvm.elf import Elf
from compiler_rl.llvm.toolchain import Toolchain

# Links any set of objects, with or without `main` or libraries, and drops only duplicates.
PLAIN_LINK = ("-e", "0", "--unresolved-symbols=ignore-all", "--allow-multiple-definition")
TIMEOUT_SECONDS = 3600


class Input(NamedTuple):
    path: str  # Below the folder that the link runs in.
    digest: str
    member: str | None = None  # Its name, if it is in the archive at `path`.
    module: str | None = None  # The module of the corpus that it is compiled from.


@dataclasses.dataclass(frozen=True)
class Link:
    """An lld command with all that it reads, named by content, so that it can run anywhere."""

    arguments: tuple[str, ...]
    inputs: tuple[Input, ...]
    lto: str | None = None  # "full" or "thin".
    is_users: bool = True  # False for the stand-in of an LTO corpus that came without its link.
    # The digest of the stored link, whatever objects have been put into it since.
    origin: str = ""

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
        """
        archives = collections.defaultdict(list)
        for each in self.inputs:
            path = folder / each.path
            path.parent.mkdir(parents=True, exist_ok=True)
            if each.member is None:
                path.symlink_to(paths[each.digest].absolute())
            else:
                archives[path].append((each.member, paths[each.digest].read_bytes()))
        for path, members in archives.items():
            path.write_bytes(ar.pack(members))
        (folder / "link.rsp").write_text(response.join(self.arguments), errors="surrogateescape")
        return [str(toolchain.tool("ld.lld")), "@link.rsp", lld.ONE_JOB, "--threads=1"]


def link_objects(toolchain: Toolchain, objects: Sequence[Path], output: Path) -> Elf:
    """Links `objects` in order, without garbage collection."""
    listing = output.with_suffix(".objects")
    listing.write_text(response.join(map(str, objects)), errors="surrogateescape")
    command = [str(toolchain.tool("ld.lld")), *PLAIN_LINK, f"@{listing}", "-o", str(output)]
    try:
        process.run(command, timeout=TIMEOUT_SECONDS)
    except ToolError as error:
        # `ignore-all` does not cover these, and a sample of a program's modules often has some.
        if not re.search("undefined (hidden|protected|internal) symbol", error.cause):
            raise
        process.run([*command, "--noinhibit-exec"], timeout=TIMEOUT_SECONDS)
    return Elf(output.read_bytes())
