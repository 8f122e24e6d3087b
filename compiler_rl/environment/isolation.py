"""Cutting one function out of its module, so that its episode need not compile the others."""

from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import process
from compiler_rl.problems.episode import Workspace
from compiler_rl.problems.regalloc import backend, cost
from compiler_rl.problems.regalloc.objective import Objective
from compiler_rl.storage import cache


def isolated(
    function: str,
    default: backend.Code,
    module: Module,
    objective: Objective,
    workspace: Workspace,
    timeout: float,
) -> bytes | None:
    """Optimised bitcode that defines only `function`. `default` is plain clang's `module`.

    None if plain clang gives the function another cost there, as it does if the machine outliner
    shares its code with others.
    """
    if not (optimised := default.optimised):
        return None

    def extract() -> bytes | None:
        output = workspace.scratch / "function.bc"
        command = [str(tool), f"--func={function}", "-", "-o", str(output)]
        try:
            process.run(command, stdin=optimised, timeout=timeout)
            alone = backend.generate(module, objective, workspace, timeout, output.read_bytes())
        except ToolError:
            return None  # The whole module still works, so the short cut is all that is lost.
        is_same = all(each.ratio(function) == 1 for each in alone.against(default).values())
        return output.read_bytes() if is_same else None

    try:
        tool = workspace.toolchain.tool("llvm-extract")
    except InputError:
        return None
    key = (workspace.toolchain.identity, module.content, function, objective, cost.WEIGHTS)
    return cache.cached(("isolated function", *key), extract)
