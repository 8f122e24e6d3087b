"""Builds today's source with a result, and checks the image against the plain build's.

It exits with 1 if two builds differ, if the image is larger or its stack deeper, or if it has lost
what the link gives a meaning to. Run it in CI.

Example:
  compiler-rl check --build_dir build --policy_path tuned
  compiler-rl check --policy_path tuned -- make -B
"""

from absl import flags

from compiler_rl.cli import options, tuning_options
from compiler_rl.library.checking import check

POSITIONAL = True


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "policy_path", "The output of `shrink`, or any other policy.")
    tuning_options.define_build(values)
    tuning_options.define_stack_bound(values)
    options.define_workers(values)


def run(values: flags.FlagValues, command: list[str]) -> None:
    result = check(
        values.policy_path,
        build_dir=values.build_dir,
        command=command,
        target=values.target,
        max_stack_growth=values.max_stack_growth,
        num_workers=values.num_workers,
    )
    print(result.describe(), flush=True)
    result.check()
