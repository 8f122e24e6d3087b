"""Symbol names as their authors wrote them."""

import re
import shutil
from collections.abc import Iterable

from compiler_rl.errors import Error
from compiler_rl.llvm import process, toolchain

_MANGLED = re.compile(r"_[ZR][\w.$]+", re.ASCII)  # C++ and Rust.


def demangle(names: Iterable[str], *, parameters: bool = True) -> dict[str, str]:
    """By mangled name. A name stays as it is if it is not mangled, or if there is no demangler."""
    readable = {name: name for name in names}
    mangled = [name for name in readable if _MANGLED.fullmatch(name)]
    if mangled and (tool := _demangler()):
        try:
            command = [tool] if parameters else [tool, "--no-params"]
            output = process.run(command, timeout=60, stdin="\n".join([*mangled, ""]).encode())
        except Error:
            return readable
        readable.update(zip(mangled, output.stdout.splitlines(), strict=False))
    return readable


def _demangler() -> str | None:
    try:
        return str(toolchain.find().tool("llvm-cxxfilt"))
    except Error:
        return shutil.which("c++filt")
