"""Compares two ELF images or archives by symbol, with their flash, RAM and stack depth.

Example:
  compiler-rl diff old/firmware.elf new/firmware.elf

As a check on a pull request:
  compiler-rl diff old.elf new.elf --format markdown --max_flash 256K --max_growth 1%
"""

from typing import Any

from absl import flags

from compiler_rl.cli import budget_options
from compiler_rl.errors import InputError
from compiler_rl.library.diffing import diff
from compiler_rl.reports.diff import GROUPINGS, SYMBOL
from compiler_rl.reports.diff_formats import FORMATS

POSITIONAL = True
_PATHS = {
    "linker_script": "Shows each region of this script's MEMORY.",
    "stack_hints": "A text file with the targets of indirect calls and the depths of recursions.",
    "old_symbols": "The old image's separate debug file.",
    "new_symbols": "The new image's separate debug file.",
    "old_map": "The old link's map, for --group_by library. Default: the .map beside the image.",
    "new_map": "The new link's map.",
}
_OTHERS = ("max_region", "max_stack", "group_by", "clang_path")


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_enum("format", "table", list(FORMATS), "How to print it.", flag_values=values)
    budget_options.define(values)
    text = "NAME=BYTES. Exit with 1 if that region of --linker_script takes more. May be repeated."
    flags.DEFINE_multi_string("max_region", [], text, flag_values=values)
    text = "NAME=BYTES. Exit with 1 if that function's stack can get deeper. May be repeated."
    flags.DEFINE_multi_string("max_stack", [], text, flag_values=values)
    flags.DEFINE_enum("group_by", SYMBOL, GROUPINGS, "What a row stands for.", flag_values=values)
    for name, text in _PATHS.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    text = "The clang whose llvm-objdump to use. Default: $COMPILER_RL_CLANG, else the newest."
    flags.DEFINE_string("clang_path", None, text, flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    if len(arguments) != 2:
        raise InputError(
            f"diff takes two images, and got {len(arguments)}. Run `compiler-rl diff OLD NEW`."
        )
    old, new = arguments
    given: dict[str, Any] = {name: values[name].value for name in (*_PATHS, *_OTHERS)}
    result = diff(old, new, **given, **budget_options.limits(values))
    print(result.describe(values.format), flush=True)
    result.check()
