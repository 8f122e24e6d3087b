"""Searches options, merging, inlining and recipes for one program, and stores the result.

The result is checked by a real link and is never larger than the default's. Ctrl-C stores what has
been found, and the same command resumes. With --objective speed, it searches the allocation of the
functions that are hot in the build's profile.

Example:
  compiler-rl tune --data_path corpus --output_path tuned --minutes 20
"""

import shlex

from absl import flags

from compiler_rl.cli import options, tuning_options
from compiler_rl.library.tuning import TuningResult, tune
from compiler_rl.llvm.options import describe
from compiler_rl.policy import objectives
from compiler_rl.search.driver import Outcome


def define_flags(values: flags.FlagValues) -> None:
    text = "The program's corpus folder."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=True)
    text = "A trace, to which every measured move of inlining is added, for train_bc."
    flags.DEFINE_string("moves_path", None, text, flag_values=values)
    tuning_options.define(values)


def run(values: flags.FlagValues) -> None:
    result = tune(
        values.data_path,
        values.output_path,
        policy=values.policy_path,
        moves_path=values.moves_path,
        **tuning_options.search_arguments(values),
        **options.common(values),
    )
    if result.search.settings.get("objective") == objectives.SPEED:
        _print_speed(result)
    else:
        _print_size(result, result.search)
    output = shlex.quote(str(result.path.absolute()))
    print(f"Build with it: COMPILER_RL_POLICY={output} compiler-rl-cc clang++ ...")
    if result.link_needs_it:
        print(
            "Put compiler-rl-cc before the link too, or most of the saving is lost. In CMake that "
            "is CMAKE_C_LINKER_LAUNCHER and CMAKE_CXX_LINKER_LAUNCHER."
        )


def _print_size(result: TuningResult, search: Outcome) -> None:
    print(
        f"{result.program}: {result.default_cost:,} -> {result.tuned_cost:,} bytes of flash, "
        f"{result.gain:z.2%} smaller, after {result.iterations} "
        f"iterations ({search.cpu_seconds / 60:.1f} CPU-minutes)."
    )
    tuning_options.print_shortage(search)
    if not (result.compile_flags or result.link_flags):
        return
    size = search.settings.get("options_bytes", result.tuned_cost)
    alone = f" Alone they make it {1 - size / result.default_cost:z.2%} smaller."
    print(f"The result includes these plain flags, which need nothing but clang.{alone}")
    for line in describe(result.compile_flags, result.link_flags):
        print(f"  {line}")


def _print_speed(result: TuningResult) -> None:
    print(
        f"{result.program}: {result.default_cost:,} -> {result.tuned_cost:,} instructions under "
        f"its profile, {result.gain:z.2%} fewer, after {result.iterations} iterations."
    )
