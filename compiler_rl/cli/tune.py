"""Searches options, inlining and register allocation for one program, and stores the result.

The result is checked by a real link and is never larger than the default's. Ctrl-C stores what has
been found, and the same command resumes. With --objective speed, it searches the allocation of the
functions that are hot in the build's profile.

Example:
  compiler-rl tune --data_path corpus --output_path tuned --minutes 20
"""

import shlex
from pathlib import Path

from absl import flags

from compiler_rl import configuration, progress
from compiler_rl.cli import options, tuning_options
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.problems.inlining import image
from compiler_rl.problems.regalloc import objective
from compiler_rl.tune import check_command, speed
from compiler_rl.tune.folder import claim
from compiler_rl.tune.run import Settings, tune


def define_flags(values: flags.FlagValues) -> None:
    text = "The program's corpus folder."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=True)
    tuning_options.define(values)


def run(values: flags.FlagValues) -> None:
    settings = tuning_options.settings(values)
    tuning_options.check_problem(values.problem)
    if len(values.data_path) > 1:
        raise InputError("tune works on one program. Give --data_path once.")
    if values.objective == objective.STATIC:
        raise InputError("tune has no objective static. Choose size or speed.")
    configuration.load(values.gin_files, values.gin_bindings)
    (corpus,) = options.load_corpora(values)
    if warning := image.stand_in_warning(corpus):
        demands = settings.demands
        if check_command.PROGRAM in (demands.check_command or "") or (
            demands.max_stack_growth is not None
        ):
            raise InputError(
                f"{corpus.name} was extracted without its link, so there is no program for "
                "--check_command or --max_stack_growth. Give `extract_corpus` --link_command."
            )
        if values.objective != objective.SPEED:
            progress.say(warning)
    searching = _for_speed if values.objective == objective.SPEED else _for_size
    link_needs_it = searching(values, corpus, settings)
    output = shlex.quote(str(Path(values.output_path).absolute()))
    print(f"Build with it: COMPILER_RL_POLICY={output} compiler-rl-cc clang++ ...")
    if link_needs_it:
        print(
            "Put compiler-rl-cc before the link too, or most of the saving is lost. In CMake that "
            "is CMAKE_C_LINKER_LAUNCHER and CMAKE_CXX_LINKER_LAUNCHER."
        )


def _for_size(values: flags.FlagValues, corpus: Corpus, settings: Settings) -> bool:
    """Returns whether the link needs the result too."""
    with (
        options.open_collector(values, configuration.problem("inlining"), [corpus]) as collector,
        claim(Path(values.output_path)) as folder,
    ):
        network = tuning_options.starting_policy(values, folder, collector)
        result = tune([corpus], network, folder, collector, settings)
    print(
        f"{corpus.name}: {result.default_bytes:,} -> {result.tuned_bytes:,} bytes of flash, "
        f"{tuning_options.saving(result, result.tuned_bytes)}, after {result.iterations} "
        f"iterations ({result.cpu_seconds / 60:.1f} CPU-minutes)."
    )
    tuning_options.print_shortage(result)
    return tuning_options.print_flags(result, [corpus])


def _for_speed(values: flags.FlagValues, corpus: Corpus, settings: Settings) -> bool:
    if given := [n for n in ("max_frame_growth", "max_stack_growth") if values[n].present]:
        raise InputError(f"--{given[0]} is for the objective size. Drop it.")
    objective.named(objective.SPEED).check(corpus)
    problem = configuration.problem("inlining")
    with (
        options.open_collector(values, problem, [corpus], check=False) as collector,
        claim(Path(values.output_path)) as folder,
    ):
        result = speed.tune([corpus], folder, collector, settings)
    before, after = result.default_instructions, result.tuned_instructions
    print(
        f"{corpus.name}: {before:,} -> {after:,} instructions under its profile, "
        f"{1 - after / before:z.2%} fewer, after {result.iterations} iterations. "
        f"{result.improved_functions} of {result.hot_functions} hot functions gained."
    )
    return bool(corpus.link_stage)
