"""What a bitcode file defines."""

from pathlib import Path

from compiler_rl.llvm import process
from compiler_rl.llvm.toolchain import Toolchain


def defined_names(toolchain: Toolchain, path: Path) -> frozenset[str]:
    """Its functions and variables, static ones too."""
    command = [str(toolchain.tool("llvm-nm")), "--defined-only", "--format=just-symbols", str(path)]
    return frozenset(process.run(command, timeout=600).stdout.splitlines())
