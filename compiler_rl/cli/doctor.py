"""Says what this toolchain can do, and how to get what is missing.

Example:
  compiler-rl doctor --clang_path clang-19
"""

import importlib.util
import shlex
from collections.abc import Callable
from functools import partial

from absl import flags

from compiler_rl import tensorflow_setup
from compiler_rl.advisors.channel import fifo, probe
from compiler_rl.advisors.plugin import compilation, library
from compiler_rl.cli import options
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm import toolchain
from compiler_rl.storage import cache

_PACKAGES = {
    "tf_agents": ("training and export", tensorflow_setup.install_hint()),
    "distributed": ("Dask", "Install the package distributed to get it."),
    "ai_edge_litert": ("MLGO policies", "Install the package ai-edge-litert to get it."),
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
    _report_plugin(found)
    used, limit = cache.used_bytes() >> 20, cache.limit_bytes() >> 20
    _print("ok", "cache", f"{cache.directory()} ({used:,} MiB, of at most {limit:,})")
    for module, (purpose, hint) in _PACKAGES.items():
        _report(purpose, partial(_installed, module, hint))
    if not (can_link and can_inline):
        raise Error("This toolchain cannot train or evaluate an inlining policy; see above.")


def _report(subject: str, check: Callable[[], str]) -> bool:
    try:
        works, text = True, check()
    except InputError as error:
        works, text = False, str(error)
    _print("ok" if works else "missing", subject, text)
    return works


def _report_plugin(found: toolchain.Toolchain) -> None:
    plugin = library.find(found.clang)
    if plugin and compilation.works(found, plugin):
        _print("ok", "plugin", str(plugin.path))
        return
    setup = shlex.join(["compiler-rl", "setup", "--clang_path", str(found.clang)])
    try:
        compilation.prerequisites(found)
    except InputError as error:
        _print("missing", "plugin", str(error))
        return
    if plugin:
        _print("missing", "plugin", f"{plugin.path} no longer loads. Make it again with: {setup}")
    else:
        _print("optional", "plugin", f"It makes builds and training faster. Get it with: {setup}")


def _print(state: str, subject: str, text: str) -> None:
    print(f"{state:<9}{subject:<21}{text}")


def _features(found: toolchain.Toolchain, advisor: fifo.Advisor) -> str:
    return f"{len(probe.header(found, advisor).features)} features"


def _installed(module: str, hint: str) -> str:
    if importlib.util.find_spec(module) is None:
        raise InputError(hint)
    return f"{module} is installed"
