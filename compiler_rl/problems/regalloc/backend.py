"""Making the machine code of a module, or of an LTO link, with or without an allocation policy.

No such decision changes the middle end's output, so a module's is made once and kept.
"""

import dataclasses
import hashlib
from collections.abc import Mapping

from compiler_rl.advisors.channel.fifo import Advisor
from compiler_rl.advisors.session import Allocator
from compiler_rl.binary.size.image import Image
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, executed, process
from compiler_rl.policy.objectives import SPEED
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.inlining import compilation
from compiler_rl.problems.regalloc import cost
from compiler_rl.problems.regalloc.objective import Objective
from compiler_rl.storage import cache

# Use-list order steers instruction selection, so it has to survive the round trip.
_EMIT_BITCODE = ("-emit-llvm-bc", "-emit-llvm-uselists")


@dataclasses.dataclass(frozen=True)
class Code:
    object: bytes  # Of a link, the image.
    costs: Mapping[str, Mapping[str, float]]  # By objective and function.
    mixes: Mapping[str, executed.Mix]  # For the objective speed.
    # Of plain clang: the middle end's output, if generating code from that gives `object`.
    optimised: bytes | None = None

    def against(self, default: "Code") -> dict[str, cost.Costs]:
        """By objective."""
        drifted = executed.drifted(default.mixes, self.mixes)
        return {
            name: cost.Costs(costs, default.costs[name], drifted if name == SPEED else frozenset())
            for name, costs in self.costs.items()
        }


def prepare(module: Module, objective: Objective, workspace: Workspace, timeout: float) -> Code:
    """What plain clang makes of `module`."""
    key = ("regalloc code", workspace.toolchain.identity, module.content, objective, cost.WEIGHTS)
    return cache.cached(key, lambda: _prepare(module, objective, workspace, timeout))


def generate(
    module: Module,
    objective: Objective,
    workspace: Workspace,
    timeout: float,
    optimised: bytes | None = None,
    allocators: Mapping[Advisor, Allocator] | None = None,
) -> Code:
    """One run of the compiler: of its back end alone, if given the `optimised` bitcode."""
    if optimised is not None:
        digest = hashlib.sha256(optimised).hexdigest()
        (path := workspace.scratch / "optimised.bc").write_bytes(optimised)
        arguments = (*module.arguments, "-disable-llvm-passes")
        module = Module(module.program, module.name, arguments, digest)
        workspace = dataclasses.replace(workspace, paths={digest: path})
    output = compilation.run(
        module,
        None,
        workspace,
        timeout,
        allocators=allocators,
        remark_passes=objective.remark_passes,
        flags=objective.flags,
    )
    mixes = executed.mixes(output.remarks) if SPEED in objective.names else {}
    if module.link:
        image = Image(output.content, module.link.arguments)
        costs = objective.costs(output.remarks, mixes, output.lto_objects, image)
    else:
        objects = [] if cc1.emits_bitcode(module.arguments) else [output.content]
        costs = objective.costs(output.remarks, mixes, objects)
    return Code(output.content, costs, mixes)


def _prepare(module: Module, objective: Objective, workspace: Workspace, timeout: float) -> Code:
    plain = generate(module, objective, workspace, timeout)
    if module.link or cc1.emits_bitcode(module.arguments):
        return plain
    try:
        optimised = _middle_end(module, workspace, timeout)
        rest = generate(module, objective, workspace, timeout, optimised)
    except ToolError:
        return plain  # The whole pipeline works, so the short cut is all that is lost.
    return dataclasses.replace(plain, optimised=optimised) if rest == plain else plain


def _middle_end(module: Module, workspace: Workspace, timeout: float) -> bytes:
    output = workspace.scratch / "middle.bc"
    command = cc1.without(workspace.command(module, output), prefixes=("-emit-obj",))
    process.run([*command, *_EMIT_BITCODE], timeout=timeout)
    return output.read_bytes()
