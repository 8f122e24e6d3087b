"""The difference between two ELF images: symbols, flash, RAM and stack depth."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import toolchain
from compiler_rl.reports import depths, symbol_sizes
from compiler_rl.scoring.budget import Footprint


@dataclasses.dataclass(frozen=True)
class Difference:
    old: Footprint
    new: Footprint
    rows: Sequence[symbol_sizes.Row]  # Those that changed, the largest change first.
    stacks: depths.Comparison | None  # None if a note says why.
    notes: Sequence[str]


def compare(old_path: Path, new_path: Path, clang_path: str | None = None) -> Difference:
    """Sizes need no LLVM, so they are compared even where stack depth cannot be."""
    (old_image, old), (new_image, new) = _read(old_path), _read(new_path)
    if clang_path:
        toolchain.find(clang_path)  # A wrong flag is a mistake, and not a reason to leave it out.
    notes, stacks = [], None
    if old.machine_number != new.machine_number:
        notes.append("The two images are for different machines.")
    stripped = [side for side, f in (("old", old), ("new", new)) if not symbol_sizes.has_symbols(f)]
    if stripped:
        subject = "Both images are" if len(stripped) == 2 else f"The {stripped[0]} image is"
        notes.append(
            f"{subject} stripped, so the rows are whole sections and stack depth is left out. "
            "Compare the images as they are before `strip`, or link without -s."
        )
    else:
        try:
            stacks = depths.compare(toolchain.find(clang_path), old_image, new_image)
        except Error as error:
            notes.append(f"Stack depth is left out. {str(error).splitlines()[0]}")
    rows = [row for row in symbol_sizes.compare(old, new) if row.flash_growth or row.ram_growth]
    return Difference(_footprint(old), _footprint(new), rows, stacks, notes)


def _footprint(file: Elf) -> Footprint:
    return Footprint(file.sizes().flash, file.ram_bytes())


def _read(path: Path) -> tuple[bytes, Elf]:
    try:
        image = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a linked ELF file.") from None
    if not image.startswith(elf.MAGIC):
        raise InputError(
            f"{path} is not an ELF file. Name the file that the linker wrote, and not a .bin, a "
            ".hex or an archive. Mach-O, PE and WebAssembly cannot be compared."
        )
    try:
        file = Elf(image)
        is_empty = not any(_footprint(file)) and not symbol_sizes.has_symbols(file)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if is_empty:
        raise InputError(f"{path} has no sections to measure. Name the file that the linker wrote.")
    return image, file
