"""Compiles the LLVM plugin for a clang, once, and prints where it is kept.

With the plugin, inlining policies run inside clang and lld, which is faster and lets ThinLTO use
all cores. It needs the headers of that LLVM, such as Debian's llvm-22-dev.

Example:
  compiler-rl setup --clang_path clang-19
"""

from absl import flags

from compiler_rl.advisors.plugin import library
from compiler_rl.cli import options
from compiler_rl.llvm import toolchain


def define_flags(values: flags.FlagValues) -> None:
    options.define_clang(values)


def run(values: flags.FlagValues) -> None:
    print(library.set_up(toolchain.find(values.clang_path)).path)
