"""Searches the inlining decisions of one program, and stores them as a policy.

The result is checked by a real link and is never larger than the default's. Ctrl-C stores what has
been found, and the same command resumes.

Example:
  compiler-rl tune --data_path corpus --output_path tuned --minutes 20
"""

import time
from pathlib import Path

from absl import flags

from compiler_rl.cli import options, training_options
from compiler_rl.errors import InputError
from compiler_rl.policy import locate
from compiler_rl.tune import state
from compiler_rl.tune.run import Settings, tune


def define_flags(values: flags.FlagValues) -> None:
    text = "The program's corpus folder."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=True)
    options.define_path(
        values, "output_path", "A folder for the policy. A search in it is resumed."
    )
    text = "The network to start from: an exported policy, a run's --root_dir or `pretrained`."
    flags.DEFINE_string("policy_path", locate.PRETRAINED, text, flag_values=values)
    training_options.define_minutes(values)
    text = "Builds with experiments in this invocation. 0 only stores what was found before."
    flags.DEFINE_integer("num_iterations", None, text, 0, flag_values=values)
    text = "The bytes by which a function's stack frame may exceed the default build's."
    flags.DEFINE_integer("max_frame_growth", None, text, 0, flag_values=values)
    options.define_seed(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    settings = Settings(
        deadline=_deadline(values),
        iterations=values.num_iterations,
        max_frame_growth=values.max_frame_growth,
        seed=values.seed,
    )
    problem = options.load_problem(values)
    if problem.name != "inlining":
        raise InputError(f"tune searches inlining decisions, not {problem.name}. Drop --problem.")
    if len(values.data_path) > 1:
        raise InputError("tune works on one program. Give --data_path once.")
    (corpus,) = options.load_corpora(values)
    network = locate.load_network(values.policy_path, problem.name)
    with (
        options.open_collector(values, problem, [corpus]) as collector,
        state.claim(Path(values.output_path)) as folder,
    ):
        result = tune(corpus, network, folder, collector, settings)
    gain = 1 - result.tuned_bytes / result.default_bytes if result.default_bytes else 0
    print(
        f"{corpus.name}: {result.default_bytes:,} -> {result.tuned_bytes:,} bytes linked, "
        f"{gain:z.2%} smaller, after {result.iterations} iterations "
        f"({result.cpu_seconds / 60:.1f} CPU-minutes).\n"
        f"Build with it: COMPILER_RL_POLICY={folder.path.absolute()} compiler-rl-cc clang++ ..."
    )


def _deadline(values: flags.FlagValues) -> float | None:
    minutes = training_options.minutes(values)
    return None if minutes is None else time.monotonic() + 60 * minutes
