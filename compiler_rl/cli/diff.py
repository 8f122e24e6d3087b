"""Compares two ELF images by symbol, with their flash, RAM and stack depth.

Example:
  compiler-rl diff old/firmware.elf new/firmware.elf

As a check on a pull request:
  compiler-rl diff old.elf new.elf --format markdown --max_flash 256K --max_growth 1%
"""

from absl import flags

from compiler_rl.cli import budget_options
from compiler_rl.errors import InputError
from compiler_rl.library.diffing import diff
from compiler_rl.reports.diff_formats import FORMATS

POSITIONAL = True


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_enum("format", "table", list(FORMATS), "How to print it.", flag_values=values)
    budget_options.define(values)
    text = "The clang whose llvm-objdump to use. Default: $COMPILER_RL_CLANG, else the newest."
    flags.DEFINE_string("clang_path", None, text, flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    if len(arguments) != 2:
        raise InputError(
            f"diff takes two images, and got {len(arguments)}. Run `compiler-rl diff OLD NEW`."
        )
    result = diff(*arguments, clang_path=values.clang_path, **budget_options.limits(values))
    print(result.describe(values.format), flush=True)
    result.check()
