"""Compiling a module from the middle end's output, which no allocation decision can change."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, process, regalloc_remarks
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.regalloc import cost
from compiler_rl.storage import cache

# Use-list order steers instruction selection, so it has to survive the round trip.
_EMIT_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists")


@dataclasses.dataclass(frozen=True)
class Prepared:
    """What plain clang makes of a module."""

    object: bytes
    costs: Mapping[str, float]
    optimised: bytes | None  # None if generating code from it does not give `object`.


def prepare(module: Module, workspace: Workspace, timeout: float) -> Prepared:
    key = ("regalloc", workspace.toolchain.identity, module.content, cost.WEIGHTS)
    return cache.cached(key, lambda: _prepare(module, workspace, timeout))


class Compile:
    """One run of the compiler: of its back end alone, if given the `optimised` bitcode."""

    def __init__(self, module: Module, workspace: Workspace, optimised: bytes | None) -> None:
        self._output = workspace.scratch / "module.o"
        self._records = workspace.scratch / "remarks.yaml"
        self._records.write_bytes(b"")
        if optimised is None:
            command = workspace.command(module, self._output)
        else:
            bitcode = workspace.scratch / "optimised.bc"
            bitcode.write_bytes(optimised)
            command = [str(workspace.toolchain.clang), *module.arguments, "-disable-llvm-passes"]
            command += ["-x", "ir", str(bitcode), "-o", str(self._output)]
        self.command: Sequence[str] = [*command, *regalloc_remarks.record_flags(self._records)]

    def object(self) -> bytes:
        return self._output.read_bytes()

    def costs(self) -> dict[str, float]:
        return cost.read(self._records)


def _prepare(module: Module, workspace: Workspace, timeout: float) -> Prepared:
    whole = Compile(module, workspace, None)
    process.run(whole.command, timeout=timeout)
    plain = Prepared(whole.object(), whole.costs(), None)
    try:
        optimised = _middle_end(module, workspace, workspace.scratch / "middle.bc", timeout)
        rest = Compile(module, workspace, optimised)
        process.run(rest.command, timeout=timeout)
    except ToolError:
        return plain  # The whole pipeline works, so the short cut is all that is lost.
    same = (rest.object(), rest.costs()) == (plain.object, plain.costs)
    return dataclasses.replace(plain, optimised=optimised) if same else plain


def _middle_end(module: Module, workspace: Workspace, output: Path, timeout: float) -> bytes:
    command = cc1.without(workspace.command(module, output), prefixes=("-emit-obj",))
    process.run([*command, *_EMIT_BITCODE], timeout=timeout)
    return output.read_bytes()
