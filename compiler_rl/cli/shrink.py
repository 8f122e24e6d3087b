"""Makes the image of an unmodified build smaller, and writes a result for that build to use.

It reads a CMake or Meson build folder, or records any build command that calls clang. The same
command resumes, and refreshes the result after the source has changed. For a bare-metal target the
stack may not get deeper, unless --max_stack_growth says otherwise.

Example:
  compiler-rl shrink --build_dir build --output_path tuned --minutes 10
  compiler-rl shrink --output_path tuned --target firmware.elf -- make -B
  compiler-rl shrink --output_path tuned --from_gcc --max_flash 64K --keep 'isr_*' -- make -B
"""

import shlex
from collections.abc import Sequence
from typing import Any

from absl import flags

from compiler_rl.builds import advice
from compiler_rl.builds.advice import Advice
from compiler_rl.cli import options, tuning_options
from compiler_rl.library.shrinking import shrink

POSITIONAL = True
_OWN = ("from_gcc", "keep", "max_flash", "max_region", "speed_command", "max_slowdown")


def define_flags(values: flags.FlagValues) -> None:
    tuning_options.define_build(values)
    tuning_options.define(values)
    text = "Read a build for GCC, and build the same program with clang and lld."
    flags.DEFINE_boolean("from_gcc", False, text, flag_values=values)
    text = (
        "A pattern of functions or source files whose machine code must stay as it is. May be "
        "repeated. Default: those of the earlier result."
    )
    flags.DEFINE_multi_string("keep", None, text, flag_values=values)
    text = "Stop once flash is no larger than this, as in 64K, and exit with 1 if it stays larger."
    flags.DEFINE_string("max_flash", None, text, flag_values=values)
    text = "NAME=BYTES. The same for a region of the linker script. May be repeated."
    flags.DEFINE_multi_string("max_region", [], text, flag_values=values)
    text = "A shell command that runs {program}, and ends by printing a count such as its cycles."
    flags.DEFINE_string("speed_command", None, text, flag_values=values)
    text = "The share by which that count may grow, as in 2%."
    flags.DEFINE_string("max_slowdown", None, text, flag_values=values)


def run(values: flags.FlagValues, command: list[str]) -> None:
    own: dict[str, Any] = {name: values[name].value for name in _OWN}
    result = shrink(
        values.output_path,
        build_dir=values.build_dir,
        command=command,
        target=values.target,
        policy=values.policy_path,
        on_advice=_print_advice,
        **own,
        **tuning_options.search_arguments(values),
        **options.common(values),
    )
    print(result.describe())
    tuning_options.print_shortage(result.search)
    print("\nApply it with one setting:")
    print(f"  CMake: {shlex.quote(result.cmake_setting)}")
    print(f"  Make:  include {result.path}/use.mk")
    print(f"  Other: PATH=$(compiler-rl-cc --shims {shlex.quote(str(result.path))}):$PATH")
    print(f"Report: {result.report}", flush=True)
    result.check()


def _print_advice(name: str, missing: Sequence[Advice]) -> None:
    if missing:
        print(advice.describe(name, missing), end="\n\n", flush=True)
