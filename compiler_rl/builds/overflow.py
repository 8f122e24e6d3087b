"""Builds that fail only because an image does not fit its memory."""

from collections.abc import Sequence

from compiler_rl.builds.invocation import Invocation, own_folder, without_files
from compiler_rl.errors import ToolError
from compiler_rl.llvm import link, lld, process


def explains(steps: Sequence[Invocation]) -> bool:
    """Whether one of the links among `steps` overflows a region, and has no other fault."""
    failed = (each for each in steps if each.links and not each.outputs[0].exists())
    return any(map(_overflows, failed))


def _overflows(step: Invocation) -> bool:
    words = lld.without_side_effects(step.words[1:]) if step.is_linker else without_files(step)
    command = [step.words[0], *words, "-o", str(own_folder(step.outputs[0]) / "overflow")]
    try:
        process.run(command, cwd=step.directory, timeout=link.TIMEOUT_SECONDS)
    except ToolError as error:
        return lld.only_overflows(error.stderr)
    return False
