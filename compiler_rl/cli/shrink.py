"""Makes the image of an unmodified build smaller, and writes a result for that build to use.

It reads a CMake or Meson build folder, or records any build command that calls clang. The same
command resumes, and refreshes the result after the source has changed. For a bare-metal target the
stack may not get deeper, unless --max_stack_growth says otherwise.

Example:
  compiler-rl shrink --build_dir build --output_path tuned --minutes 10
  compiler-rl shrink --output_path tuned --target firmware.elf -- make -B
"""

import shlex
from collections.abc import Sequence

from absl import flags

from compiler_rl.builds import advice
from compiler_rl.builds.advice import Advice
from compiler_rl.cli import options, tuning_options
from compiler_rl.library.shrinking import shrink

POSITIONAL = True


def define_flags(values: flags.FlagValues) -> None:
    tuning_options.define_build(values)
    tuning_options.define(values)


def run(values: flags.FlagValues, command: list[str]) -> None:
    result = shrink(
        values.output_path,
        build_dir=values.build_dir,
        command=command,
        target=values.target,
        policy=values.policy_path,
        on_advice=_print_advice,
        **tuning_options.search_arguments(values),
        **options.common(values),
    )
    print(result.describe())
    tuning_options.print_shortage(result.search)
    print("\nApply it with one setting:")
    print(f"  CMake: {shlex.quote(result.cmake_setting)}")
    print(f"  Make:  include {result.path}/use.mk")
    print(f"Report: {result.report}")


def _print_advice(name: str, missing: Sequence[Advice]) -> None:
    if missing:
        print(advice.describe(name, missing), end="\n\n", flush=True)
