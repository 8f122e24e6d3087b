"""Linking objects to learn the size of the program that they make."""

from collections.abc import Sequence
from pathlib import Path

from compiler_rl.llvm import process
from compiler_rl.llvm.elf import Elf
from compiler_rl.llvm.toolchain import Toolchain

# Links any set of objects, with or without `main` or libraries, and drops only duplicates.
_PLAIN_LINK = ("-e", "0", "--unresolved-symbols=ignore-all", "--allow-multiple-definition")
_TIMEOUT_SECONDS = 600


def link_objects(toolchain: Toolchain, objects: Sequence[Path], output: Path) -> Elf:
    """Links `objects` in order, without garbage collection."""
    listing = output.with_suffix(".objects")
    quoted = (str(path).replace("\\", "\\\\").replace('"', '\\"') for path in objects)
    listing.write_text("".join(f'"{path}"\n' for path in quoted))
    command = [str(toolchain.tool("ld.lld")), *_PLAIN_LINK, f"@{listing}", "-o", str(output)]
    process.run(command, timeout=_TIMEOUT_SECONDS)
    return Elf(output.read_bytes())
