"""Finding clang and the tools of the same LLVM."""

import dataclasses
import functools
import os
import re
import shutil
import sys
from pathlib import Path

from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process, wrappers

CLANG_VARIABLE = "COMPILER_RL_CLANG"
PREFERRED_MAJOR = 22


def install_hint(major: int = PREFERRED_MAJOR) -> str:
    return f"`sudo apt-get install clang-{major} lld-{major} llvm-{major}`"


@dataclasses.dataclass(frozen=True)
class Toolchain:
    clang: Path
    version: str  # As in "22.1.8".
    identity: str  # The first line of `clang --version`, which names vendor and build too.

    @property
    def major(self) -> int:
        return int(self.version.split(".")[0])

    def tool(self, name: str) -> Path:
        """The `ld.lld` or `llvm-size`, say, that belongs to this clang."""
        beside = self.clang.resolve().parent / name
        for candidate in (str(beside), f"{name}-{self.major}", name):
            if found := shutil.which(candidate):
                return Path(found)
        raise InputError(
            f"{name} is neither beside {self.clang} nor on PATH. "
            f"Install it, on Debian or Ubuntu with {install_hint(self.major)}."
        )


@functools.cache
def identify(clang: str) -> Toolchain:
    """The toolchain of `clang`, which is a path or a name on PATH."""
    found = shutil.which(wrappers.behind(clang))
    if not found:
        raise InputError(
            f"There is no clang at {clang}. Correct --clang_path or {CLANG_VARIABLE}, or install "
            f"one, on Debian or Ubuntu with {install_hint()}."
        )
    try:
        banner = process.run([found, "--version"], timeout=60).stdout
    except ToolError as error:
        raise InputError(f"{found} does not work as clang ({error.cause}). Name another.") from None
    match = re.search(r"^.*clang version (\d+(?:\.\d+)*).*", banner, re.MULTILINE)
    if not match:
        raise InputError(
            f"{found} is not clang: it calls itself {banner.partition(chr(10))[0]!r}. "
            "Name a clang with --clang_path."
        )
    return Toolchain(Path(found).absolute(), match[1], match[0])


def installed() -> list[Toolchain]:
    """Every working clang on PATH or in this Python environment, newest first."""
    found: dict[Path, Toolchain] = {}
    for folder in (*os.get_exec_path(), os.path.join(sys.prefix, "bin")):
        for path in sorted(Path(folder).glob("clang*")):
            if re.fullmatch(r"clang(-\d+)?", path.name) and path.resolve() not in found:
                try:
                    found[path.resolve()] = identify(str(path))
                except InputError:
                    continue
    return sorted(found.values(), key=lambda toolchain: -toolchain.major)


def find(clang_path: str | None = None, major: int | None = None) -> Toolchain:
    """Chooses clang: `clang_path`, the environment, version `major`, or the newest on PATH."""
    if chosen := clang_path or os.environ.get(CLANG_VARIABLE):
        return identify(chosen)
    candidates = installed()
    if not candidates:
        raise InputError(
            "There is no clang on PATH. Install LLVM 19 or newer, on Debian or Ubuntu with "
            f"{install_hint(major or PREFERRED_MAJOR)}, or name one with --clang_path."
        )
    return next((each for each in candidates if each.major == major), candidates[0])
