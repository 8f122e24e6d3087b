"""A program to test, with all that it takes to build it."""

import dataclasses
import random
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.llvm import process
from compiler_rl.storage import files

from . import shapes
from .machines import RUNTIME, Machine


@dataclasses.dataclass(frozen=True)
class Subject:
    kind: str
    sources: tuple[Path, ...]
    flags: tuple[str, ...] = ()  # For its compiles.
    link_flags: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    seconds: float = 5  # For a run.
    may_not_end: bool = False
    replaced: Sequence[str] = ()  # The functions that its link wraps.
    # What a test suite prints if it passes. The rest of its output may differ from run to run.
    success: str | None = None

    @property
    def is_cxx(self) -> bool:
        return any(source.suffix != ".c" for source in self.sources)


def generated(chance: random.Random, machine: Machine, folder: Path) -> Subject:
    is_cxx = chance.random() < 0.35
    draft, suffix = shapes.generate(chance, machine, is_cxx), ".cpp" if is_cxx else ".c"
    for name, text in draft.writer.files(suffix).items():
        files.write_text(folder / name, text)
    flags = [f"-I{RUNTIME}"]
    if is_cxx and not machine.has_exceptions:
        flags += ["-fno-exceptions", "-fno-rtti"]
    sources = tuple(sorted(folder.glob(f"*{suffix}")))
    wrapping = tuple(f"-Wl,--wrap={name}" for name in draft.wrapped)
    kind = "C++" if is_cxx else "C"
    return Subject(kind, sources, tuple(flags), wrapping, replaced=draft.wrapped)


def from_csmith(chance: random.Random, machine: Machine, folder: Path) -> Subject:
    shape = ("--no-argc", "--no-packed-struct", "--max-funcs", "5")
    command = ["csmith", "--seed", str(chance.getrandbits(31)), *shape, "--output", "csmith.c"]
    process.run(command, cwd=folder, timeout=600)
    # With finite loops an endless program is undefined, and may print anything.
    flags = ("-I/usr/include/csmith", "-fno-finite-loops")
    return Subject("csmith", (folder / "csmith.c",), flags, seconds=1, may_not_end=True)
