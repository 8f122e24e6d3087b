"""The difference between two ELF images or archives: symbols, flash, RAM and stack depth."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.binary import debug_file, elf, regions
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.regions import Usage
from compiler_rl.binary.stack.hints import Hints
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import ar, toolchain
from compiler_rl.llvm.link_inputs import Inputs
from compiler_rl.reports import depths, origins, symbol_sizes
from compiler_rl.reports.symbol_sizes import Grouped
from compiler_rl.scoring.budget import Footprint

SYMBOL, FILE, LIBRARY = GROUPINGS = ("symbol", "file", "library")


class Side(NamedTuple):
    path: Path
    symbols: Path | None = None  # A separate debug file.
    link_map: Path | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    clang_path: str | None = None
    group_by: str = SYMBOL
    linker_script: Path | None = None
    hints: Hints = Hints()  # noqa: RUF009
    entries: Sequence[str] = ()  # Functions whose stack is wanted, whatever else is shown.


@dataclasses.dataclass(frozen=True)
class Difference:
    old: Footprint  # Without `heaps`.
    new: Footprint
    rows: Sequence[symbol_sizes.Row]  # Those that changed, the largest change first.
    stacks: depths.Comparison | None  # None if a note says why.
    notes: Sequence[str]
    regions: Mapping[str, tuple[Usage, Usage]]
    heaps: tuple[int, int] | None  # The bytes of a heap that only fills the rest of RAM.
    group_by: str


class _Read(NamedTuple):
    image: bytes  # Empty for an archive.
    files: Sequence[tuple[str, Elf]]  # By name, the image or each member.


def compare(old_side: Side, new_side: Side, request: Request = Request()) -> Difference:
    """Sizes need no LLVM, so they are compared even where stack depth cannot be."""
    old, new = both = _read(old_side), _read(new_side)
    if request.clang_path:  # A wrong flag is a mistake, and not a reason to leave it out.
        toolchain.find(request.clang_path)
    if bool(old.image) != bool(new.image):
        raise InputError("One file is an archive, and the other is not. Compare two of a kind.")
    notes, stacks = [], None
    if len({file.machine_number for each in both for _, file in each.files}) > 1:
        notes.append("The two images are for different machines.")
    has_symbols = [any(symbol_sizes.has_symbols(file) for _, file in each.files) for each in both]
    if not all(has_symbols):
        subject = f"The {'new' if has_symbols[0] else 'old'} image is"
        notes.append(
            f"{subject if any(has_symbols) else 'Both images are'} stripped, so the rows are whole "
            "sections and stack depth is left out. Compare the images as they are before `strip`, "
            "or give --old_symbols and --new_symbols."
        )
    elif old.image:
        try:
            llvm = toolchain.find(request.clang_path)
            stacks = depths.compare(llvm, old.image, new.image, request.hints, request.entries)
        except Error as error:
            if request.hints.patterns or request.entries:
                raise
            notes.append(f"Stack depth is left out. {str(error).splitlines()[0]}")
    heaps = regions.filling_heaps(old.files[0][1], new.files[0][1]) if old.image else None
    grouped = _grouped(old, old_side, request), _grouped(new, new_side, request)
    rows = symbol_sizes.compare_groups(*grouped, apart=heaps or ())
    sizes = heaps and (heaps[0].size, heaps[1].size)
    footprints = (_footprint(each, heap) for each, heap in zip(both, sizes or (0, 0), strict=True))
    used = [
        _usage(each, request.linker_script, heap)
        for each, heap in zip(both, heaps or (None, None), strict=True)
    ]
    return Difference(
        next(footprints),
        next(footprints),
        [row for row in rows if row.flash_growth or row.ram_growth],
        stacks,
        notes,
        {name: (used[0][name], used[1][name]) for name in used[1]},
        sizes,
        request.group_by,
    )


def _footprint(read: _Read, heap: int = 0) -> Footprint:
    files = [file for _, file in read.files]
    return Footprint(sum(f.sizes().flash for f in files), sum(f.ram_bytes() for f in files) - heap)


def _usage(read: _Read, script: Path | None, heap: elf.Section | None) -> dict[str, Usage]:
    if not script:
        return {}
    if not (read.image and read.files[0][1].is_linked):
        raise InputError("Only a linked image has regions. Drop --linker_script.")
    file = read.files[0][1]
    scripts = Inputs(["-T", str(script), "-L", str(script.parent)], Path.cwd()).scripts
    if not (found := regions.usage(file, regions.memory_of(file, scripts), heap)):
        raise InputError(f"{script} has no MEMORY command. Give the script that has it.")
    return found


def _grouped(read: _Read, side: Side, request: Request) -> list[Grouped]:
    def whole(name: str) -> origins.Origin:
        return lambda section, address: name

    if request.group_by == SYMBOL:
        return [Grouped(file) for _, file in read.files]
    if not read.image:
        if request.group_by == LIBRARY:
            raise InputError("An archive is one library. Use --group_by file.")
        return [Grouped(file, whole(name)) for name, file in read.files]
    if request.group_by == FILE:
        origin = origins.source_files(toolchain.find(request.clang_path), read.image, side.path)
    else:
        beside = filter(Path.is_file, (Path(f"{side.path}.map"), side.path.with_suffix(".map")))
        if not (link_map := side.link_map or next(beside, None)):
            raise InputError(
                f"Only the linker's map says which library the code of {side.path} is from. Link "
                f"with -Wl,-Map={side.path.name}.map, or give --old_map and --new_map."
            )
        origin = origins.libraries(link_map)
    return [Grouped(read.files[0][1], origin)]


def _read(side: Side) -> _Read:
    path = side.path
    image = _content(path, (elf.MAGIC, ar.MAGIC, ar.THIN_MAGIC))
    try:
        if not image.startswith(elf.MAGIC):
            found = _Read(b"", _members(path))
        else:
            image = _with_symbols(image, side.symbols) if side.symbols else image
            found = _Read(image, [(path.name, Elf(image))])
        is_empty = not any(_footprint(found))
        is_empty &= not any(symbol_sizes.has_symbols(file) for _, file in found.files)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if is_empty:
        raise InputError(f"{path} has no sections to measure. Name the file that the linker wrote.")
    return found


def _with_symbols(image: bytes, path: Path) -> bytes:
    debug = _content(path, (elf.MAGIC,))
    try:
        return debug_file.joined(image, debug)
    except InputError as error:
        raise InputError(f"{path} cannot give it symbols, as {error}") from None


def _members(path: Path) -> list[tuple[str, Elf]]:
    try:
        members = list(ar.members(path, (elf.MAGIC, *ar.BITCODE)))
    except ValueError as error:
        raise InputError(f"The archive is damaged: {error}. Build it again.") from None
    for name in (name for name, content in members if content.startswith(ar.BITCODE)):
        raise InputError(f"{name} is bitcode for LTO, which has no size yet. Compare two programs.")
    return [(name, Elf(content)) for name, content in members]


def _content(path: Path, starts: tuple[bytes, ...]) -> bytes:
    """A flat binary can take gigabytes, so no more is read of another kind of file."""
    try:
        with path.open("rb") as file:
            if (start := file.read(len(ar.MAGIC))).startswith(starts):
                return start + file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a linked ELF file.") from None
    raise InputError(
        f"{path} is not an ELF file. Name the file that the linker wrote, and not a .bin or a "
        ".hex. Mach-O, PE and WebAssembly cannot be compared."
    )
