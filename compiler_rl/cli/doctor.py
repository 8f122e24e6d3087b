"""Says what this toolchain can do, and how to get what is missing.

Example:
  compiler-rl doctor --clang_path clang-19
"""

import importlib.util
from collections.abc import Callable
from functools import partial

from absl import flags

from compiler_rl.advisors.channel import fifo, probe
from compiler_rl.cli import options
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import toolchain

_PACKAGES = {
    "tf_agents": ("training and export", "compiler-rl with its dependencies"),
    "distributed": ("Dask", "the package distributed"),
    "ai_edge_litert": ("MLGO policies", "the package ai-edge-litert"),
}


def define_flags(values: flags.FlagValues) -> None:
    options.define_clang(values)


def run(values: flags.FlagValues) -> None:
    found = toolchain.find(values.clang_path)
    _report("clang", lambda: f"{found.clang} ({found.identity})")
    can_link = _report("linker", lambda: str(found.tool("ld.lld")))
    can_inline, *_ = [
        _report(f"{advisor.name} channel", partial(_features, found, advisor))
        for advisor in (fifo.INLINER, fifo.EVICTION, fifo.PRIORITY)
    ]
    if can_inline:
        compiles = "one compile" if probe.reports_default(found) else "two compiles (an LLVM bug)"
        _report("default decisions", lambda: f"recorded in {compiles}")
    for module, (purpose, requirement) in _PACKAGES.items():
        _report(purpose, partial(_installed, module, requirement))
    if not (can_link and can_inline):
        raise Error("This toolchain cannot train or evaluate an inlining policy; see above.")


def _report(subject: str, check: Callable[[], str]) -> bool:
    try:
        works, text = True, check()
    except InputError as error:
        works, text = False, str(error)
    print(f"{'ok' if works else 'missing':<9}{subject:<21}{text}")
    return works


def _features(found: toolchain.Toolchain, advisor: fifo.Advisor) -> str:
    return f"{len(probe.header(found, advisor).features)} features"


def _installed(module: str, requirement: str) -> str:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"Install {requirement} to get it.")
    return f"{module} is installed"
