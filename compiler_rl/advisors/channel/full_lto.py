"""Making a full-LTO link consult the advisor, though its pipeline has the heuristic wired in.

The exact way is to have lld print that pipeline, and to hand it back with the inliner swapped. The
other way is LLVM's module inliner. It visits call sites in another order, so even with the
heuristic's answers the program may differ by a few bytes from the plain link's.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.advisors.channel import definitions
from compiler_rl.errors import ToolError
from compiler_rl.llvm import process
from compiler_rl.llvm.options import mllvm
from compiler_rl.storage import scratch

MODULE_INLINER = tuple(mllvm("-enable-module-inliner"))

_WIRED_IN = "cgscc(inline<only-mandatory>,inline)"
_ADVISED = "inliner-ml-advisor-release"
_TYPE_CHECK = re.compile(rb"@llvm\.(public\.)?type\.")
_TIMEOUT_SECONDS = 24 * 3600


def advisor_flags(command: Sequence[str], directory: Path | None = None) -> tuple[str, ...]:
    """The flags for the lld `command`, found by running it up to code generation."""
    with scratch.directory() as folder:
        options = mllvm("-print-pipeline-passes", *definitions.options(folder))
        probe = [*command, *options, "--lto-emit-llvm", "-o", str(folder / "optimised")]
        try:
            printed = process.run(probe, cwd=directory, timeout=_TIMEOUT_SECONDS).stdout
        except ToolError:  # Another flavour of lld, or a mistake that the real link will report.
            return MODULE_INLINER
        # As text, the passes for CFI and whole-program devirtualisation lose their arguments.
        checks_types = any(_TYPE_CHECK.search(each.read_bytes()) for each in folder.glob("*.ll"))
    # LLVM 19 prints none. ThinLTO modules among the inputs print more, and must keep their own.
    pipelines = re.findall(r"^pipeline-passes: (.*)", printed, re.MULTILINE)
    if checks_types or len(pipelines) != 1 or _WIRED_IN not in pipelines[0]:
        return MODULE_INLINER
    return (f"--lto-newpm-passes={pipelines[0].replace(_WIRED_IN, _ADVISED)}",)
