"""Asking lld which bitcode a link would optimise, however its inputs are named."""

import contextlib
from collections.abc import Sequence

from compiler_rl.advisors.channel import definitions
from compiler_rl.errors import ToolError
from compiler_rl.llvm import lld, process
from compiler_rl.llvm.options import mllvm
from compiler_rl.storage import scratch

FULL_LTO_MODULE = "ld-temp.o"
_PASS = "wholeprogramdevirt"  # Both kinds of LTO run it once, even without optimisation.
_TIMEOUT_SECONDS = 24 * 3600


def survey(command: Sequence[str], *, partial: bool) -> definitions.Definitions:
    """Runs the lld `command` without optimising. With `partial`, some inputs have been left out."""
    with scratch.directory() as folder:
        flags = ["--lto-O0", *mllvm(*definitions.options(folder, _PASS)), "-o", str(folder / "a")]
        if lld.is_elf_lld(command[0]):
            # The first also ends a link without bitcode early. What is left out may use anything.
            flags += ["--lto-emit-llvm", *["--export-dynamic", "-z", "undefs"] * partial]
        with contextlib.suppress(ToolError):  # The real link will report a mistake.
            process.run([*command, *flags], timeout=_TIMEOUT_SECONDS)
        return definitions.take(folder)
