"""Compiles the LLVM plugin for a clang, once, and prints where it is kept.

With the plugin, inlining policies run inside clang and lld, which is faster and lets ThinLTO use
all cores. It needs the headers of that LLVM, such as Debian's llvm-22-dev.

Example:
  compiler-rl setup --clang_path clang-19
"""

import sys

from absl import flags

from compiler_rl.advisors.plugin import compilation, library
from compiler_rl.cli import options
from compiler_rl.llvm import toolchain


def define_flags(values: flags.FlagValues) -> None:
    options.define_clang(values)


def run(values: flags.FlagValues) -> None:
    found = toolchain.find(values.clang_path)
    plugin = library.find(found.clang)
    if not (plugin and compilation.works(found, plugin)):
        compilation.prerequisites(found)
        if plugin:
            plugin.path.unlink(missing_ok=True)
        print(f"Compiling the plugin for {found.clang}.", file=sys.stderr)
    print(library.build(found).path)
