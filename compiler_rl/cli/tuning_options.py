"""What `tune`, `shrink` and `check` share: their flags, and how a result is told."""

import math
from typing import Any

from absl import flags

from compiler_rl.cli import options, training_options
from compiler_rl.search import commands
from compiler_rl.search.driver import Outcome

_SEARCH_FLAGS = (
    "minutes", "num_iterations", "max_frame_growth", "max_stack_growth", "options", "merging",
    "allocation", "check_command", "seed",
)  # fmt: skip


def define(values: flags.FlagValues) -> None:
    options.define_path(
        values, "output_path", "A folder for the result. A search in it is resumed."
    )
    text = (
        "The policy that makes the first guess: a network, or `default` for LLVM's heuristic. "
        "Default: pretrained-ir with the plugin, else pretrained."
    )
    flags.DEFINE_string("policy_path", None, text, flag_values=values)
    training_options.define_minutes(values)
    text = "Builds with each lever's experiments. 0 only stores what was found before."
    flags.DEFINE_integer("num_iterations", None, text, 0, flag_values=values)
    text = "The bytes by which a function's stack frame may exceed the plain build's."
    flags.DEFINE_integer("max_frame_growth", None, text, 0, flag_values=values)
    define_stack_bound(values)
    text = "Search whole-build options too. --nooptions leaves them out."
    flags.DEFINE_boolean("options", True, text, flag_values=values)
    text = "Merge like functions at an LTO link. --nomerging leaves that out."
    flags.DEFINE_boolean("merging", True, text, flag_values=values)
    text = "Search each function's passes and register allocation. --noallocation leaves that out."
    flags.DEFINE_boolean("allocation", True, text, flag_values=values)
    text = (
        f"A shell command that a result must pass. {commands.PROGRAM} stands for the linked "
        "image, and COMPILER_RL_POLICY is set for a command that builds by itself."
    )
    flags.DEFINE_string("check_command", None, text, flag_values=values)
    options.define_seed(values)
    options.define_compiling(values)


def define_stack_bound(values: flags.FlagValues) -> None:
    text = (
        "The bytes by which the stack of any entry may get deeper. -1 sets no bound. Default: 0 "
        "for bare metal, else 4096."
    )
    flags.DEFINE_integer("max_stack_growth", None, text, -1, flag_values=values)


def define_build(values: flags.FlagValues) -> None:
    text = "The folder of a CMake or Meson build. Without it, give a build command after --."
    options.define_path(values, "build_dir", text, required=False)
    text = "A program of the build, by its name or file. May be repeated."
    flags.DEFINE_multi_string("target", [], text, flag_values=values)


def search_arguments(values: flags.FlagValues) -> dict[str, Any]:
    """The keyword arguments that `tune` and `shrink` share."""
    return {name: values[name].value for name in _SEARCH_FLAGS}


def print_shortage(result: Outcome) -> None:
    if result.seconds_short:
        print(
            "The time was too short to search any inlining decision. Run the same command again "
            f"with --minutes {math.ceil(3 * result.seconds_short / 60)} or more."
        )
