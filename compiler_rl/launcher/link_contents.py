"""What one link reads: its rules, and its objects with the marks that their compiles left."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors import marks
from compiler_rl.errors import InputError, ToolError
from compiler_rl.launcher import driver
from compiler_rl.launcher.command import Command
from compiler_rl.llvm import ar, link_rules, lld, process
from compiler_rl.llvm.link_inputs import ELF, Inputs

OUTLINED = "OUTLINED_FUNCTION_"
_SHARED_OBJECT = (b"\3\0", b"\0\3")  # ELF's e_type, in either byte order.
_TIMEOUT_SECONDS = 24 * 3600
# How lld and GNU ld name a member that they link. The latter leaves out a thin archive's name.
_TRACED = re.compile(r"(?:trace: )?(?:(.+)\((.+)\)|\((.+)\)(.+)|()(.+))")


class Object(NamedTuple):
    file: str  # As the link names it.
    member: str | None
    marks: tuple[marks.Mark, ...]
    is_bitcode: bool
    has_landing_pads: bool  # Whether it is bitcode from -fcf-protection.
    outlined: bytes  # Its content, if it is marked and has outlined code.

    @property
    def name(self) -> str:
        return self.file if self.member is None else f"{self.file}({self.member})"

    def is_from(self, digest: str) -> bool:
        return any(mark.policy == digest for mark in self.marks)


class Contents:
    """Each part is read when it is first needed."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self.linker, *self.arguments = driver.link_command(command)

    @functools.cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.arguments, Path.cwd())

    @functools.cached_property
    def rules(self) -> link_rules.LinkRules:
        is_lld = lld.is_lld(self.linker) or "-fuse-ld=lld" in self.arguments
        return link_rules.of(self.inputs, is_gnu=not is_lld)

    @property
    def is_elf(self) -> bool:
        """The linkers for Mach-O, COFF and WebAssembly have neither scripts nor marks."""
        is_other = re.search("ld64|wasm-ld|link", os.path.basename(self.linker))
        return not (is_other or "-arch" in self.arguments)

    @property
    def is_partial(self) -> bool:
        return self.inputs.has("r", "relocatable")

    @property
    def makes_image(self) -> bool:
        stops_early = any("thinlto-index-only" in word for word in self.arguments)
        return not (stops_early or self.is_partial)

    @functools.cached_property
    def objects(self) -> list[Object]:
        """The marked ones and the bitcode, whether or not they are taken from their archives."""
        found, uses_fat = [], self.inputs.has("fat-lto-objects")
        for file, path in self.inputs.files.items():
            for member, data in _objects_in(path):
                own = tuple(marks.find(data))
                is_bitcode = data.startswith(ar.BITCODE) or (uses_fat and b".llvm.lto\0" in data)
                if own or is_bitcode:
                    has_pads = is_bitcode and b"cf-protection-" in data
                    outlined = data if own and not is_bitcode and OUTLINED.encode() in data else b""
                    found.append(Object(file, member, own, is_bitcode, has_pads, outlined))
        return found

    def pass_on_marks(self) -> None:
        """After `ld -r`, which drops those of bitcode and of the channel."""
        from compiler_rl.storage import files

        output = Path(self.command.outputs()[0])
        data = output.read_bytes() if output.is_file() else b""
        kept = list(marks.find(data))
        lost = [m for e in self.objects for m in e.marks if m not in kept and self.is_linked(e)]
        if lost and data.startswith(ELF):
            files.write_bytes(output, data + b"".join(m.encode() for m in lost), durable=False)

    def is_linked(self, each: Object) -> bool:
        """For a member of an archive this takes a link of its own, so ask it last."""
        if each.member is None or self._traced is None:
            return True
        member = os.path.basename(each.member)
        return not self._traced.isdisjoint([(os.path.basename(each.file), member), ("", member)])

    @functools.cached_property
    def _traced(self) -> set[tuple[str, str]] | None:
        """The file names of each archive and member that is linked. None if the link fails."""
        from compiler_rl.launcher import relink

        flags = ["-t", "-t", "--noinhibit-exec", *["--lto-O0"] * lld.is_lld(self.linker)]
        with relink.elsewhere(self.command, flags) as (words, _):
            try:
                lines = process.run(words, timeout=_TIMEOUT_SECONDS).stdout.splitlines()
            except ToolError:
                return None
        matches = (match for line in lines if (match := _TRACED.fullmatch(line)))
        names = ([os.path.basename(n) for n in m.groups() if n is not None] for m in matches)
        return {(archive, member) for archive, member in names}


def _objects_in(path: Path) -> Iterator[tuple[str | None, bytes]]:
    with path.open("rb") as file:
        start = file.read(18)
    if start.startswith((ar.MAGIC, ar.THIN_MAGIC)):
        try:
            yield from ar.members(path, (ELF, *ar.BITCODE))
        except ValueError as error:
            raise InputError(f"The archive {path} is damaged: {error}. Build it again.") from None
    elif not (start.startswith(ELF) and start[16:] in _SHARED_OBJECT):
        yield None, path.read_bytes()
