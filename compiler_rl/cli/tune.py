"""Searches whole-build options and inlining decisions for one program, and stores them as a policy.

The result is checked by a real link and is never larger than the default's. Ctrl-C stores what has
been found, and the same command resumes.

Example:
  compiler-rl tune --data_path corpus --output_path tuned --minutes 20
"""

import math
import shlex
import time
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options, training_options
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.llvm import options as llvm_options
from compiler_rl.policy import locate
from compiler_rl.problems.inlining import image
from compiler_rl.tune import check_command, state
from compiler_rl.tune.run import Result, Settings, tune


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
    text = "Search whole-build options too. --nooptions searches inlining decisions alone."
    flags.DEFINE_boolean("options", True, text, flag_values=values)
    text = (
        f"A shell command that a result must pass. {check_command.PROGRAM} stands for the linked "
        "image, and COMPILER_RL_POLICY is set for a command that builds by itself."
    )
    flags.DEFINE_string("check_command", None, text, flag_values=values)
    options.define_seed(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    settings = Settings(
        deadline=_deadline(values),
        iterations=values.num_iterations,
        max_frame_growth=values.max_frame_growth,
        options=values.options,
        check_command=values.check_command,
        seed=values.seed,
    )
    problem = options.load_problem(values)
    if problem.name != "inlining":
        raise InputError(f"tune searches inlining decisions, not {problem.name}. Drop --problem.")
    if len(values.data_path) > 1:
        raise InputError("tune works on one program. Give --data_path once.")
    (corpus,) = options.load_corpora(values)
    output = Path(values.output_path).absolute()
    if ":" in str(output):
        raise InputError(
            f"{output} has a colon in it, which separates policies in COMPILER_RL_POLICY. Choose "
            "another --output_path."
        )
    if warning := image.stand_in_warning(corpus):
        if check_command.PROGRAM in (settings.check_command or ""):
            raise InputError(
                f"{corpus.name} was extracted without its link, so there is no program for "
                "--check_command to run. Give `extract_corpus` --link_command."
            )
        progress.say(warning)
    network = locate.load_network(values.policy_path, problem.name)
    with (
        options.open_collector(values, problem, [corpus]) as collector,
        state.claim(Path(values.output_path)) as folder,
    ):
        result = tune(corpus, network, folder, collector, settings)
    _report(result, corpus, output)


def _report(result: Result, corpus: Corpus, output: Path) -> None:
    def saving(size: int) -> str:
        return f"{1 - size / result.default_bytes if result.default_bytes else 0:z.2%} smaller"

    print(
        f"{corpus.name}: {result.default_bytes:,} -> {result.tuned_bytes:,} bytes of flash, "
        f"{saving(result.tuned_bytes)}, after {result.iterations} iterations "
        f"({result.cpu_seconds / 60:.1f} CPU-minutes)."
    )
    if result.seconds_short:
        print(
            "The time was too short to search any inlining decision. Run the same command again "
            f"with --minutes {math.ceil(3 * result.seconds_short / 60)} or more."
        )
    is_lto = bool(corpus.link and corpus.link.lto)
    for_compiles = llvm_options.joined(llvm_options.for_compile(result.options, (), lto=is_lto))
    for_link = llvm_options.through_driver(llvm_options.for_link(result.options, (), lto=is_lto))
    if result.options:
        alone = (
            f" Alone they make it {saving(result.options_bytes)}." if result.options_bytes else ""
        )
        print(f"The result includes these plain flags, which need nothing but clang.{alone}")
        for stage, words in (("Compiles for size", for_compiles), ("The link", for_link)):
            if words:
                print(f"  {stage}: {shlex.join(words)}")
    print(
        f"Build with it: COMPILER_RL_POLICY={shlex.quote(str(output))} compiler-rl-cc clang++ ..."
    )
    if is_lto or for_link:
        print(
            "Put compiler-rl-cc before the link too, or most of the saving is lost. In CMake that "
            "is CMAKE_C_LINKER_LAUNCHER and CMAKE_CXX_LINKER_LAUNCHER."
        )


def _deadline(values: flags.FlagValues) -> float | None:
    minutes = training_options.minutes(values)
    return None if minutes is None else time.monotonic() + 60 * minutes
