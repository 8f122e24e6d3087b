"""Makes the image of an unmodified build smaller, and writes a result for that build to use.

It reads a CMake or Meson build folder, or records any build command that calls clang. The same
command resumes, and refreshes the result after the source has changed. For a bare-metal target the
stack may not get deeper, unless --max_stack_growth says otherwise.

Example:
  compiler-rl shrink --build_dir build --output_path tuned --minutes 10
  compiler-rl shrink --output_path tuned --target firmware.elf -- make -B
"""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from compiler_rl import configuration, progress
from compiler_rl.builds import advice, builds, corpora, use
from compiler_rl.builds.target import Target
from compiler_rl.cli import options, tuning_options
from compiler_rl.corpus.corpus import Corpus
from compiler_rl.errors import InputError
from compiler_rl.library import tuning
from compiler_rl.llvm import cc1, lld
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy import objectives
from compiler_rl.reports import table
from compiler_rl.search import report, summary
from compiler_rl.search.folder import claim
from compiler_rl.search.run import tune

POSITIONAL = True

_BARE_METAL = re.compile(r"-(none|unknown)-(eabi|eabihf|elf)$")


def define_flags(values: flags.FlagValues) -> None:
    text = "The folder of a CMake or Meson build. Without it, give a build command after --."
    options.define_path(values, "build_dir", text, required=False)
    text = "A program to make smaller, by its name or file. May be repeated."
    flags.DEFINE_multi_string("target", [], text, flag_values=values)
    tuning_options.define(values)


def run(values: flags.FlagValues, command: list[str]) -> None:
    setup = options.setup(values)
    settings = tuning.search_settings(**tuning_options.search_arguments(values))
    tuning.check_problem(values.problem)
    if values.objective not in (None, objectives.SIZE):
        raise InputError("shrink is for size. Use `compiler-rl tune --objective speed` instead.")
    if bool(values.build_dir) == bool(command):
        raise InputError("Give either --build_dir, or a build command after `--`.")
    setup.load_gin()
    problem = configuration.problem("inlining")
    with claim(Path(values.output_path)) as folder:
        if command:
            targets = builds.from_command(command, values.target)
        else:
            targets = builds.from_directory(Path(values.build_dir), values.target)
        programs = corpora.extract(targets, folder.corpora, values.num_workers)
        demands = settings.demands
        if values.max_stack_growth is None and any(map(_is_bare_metal, programs)):
            demands = demands._replace(max_stack_growth=0)
        settings = dataclasses.replace(
            settings,
            demands=demands,
            outputs=[each.image.name for each in targets],
            linker_options=all(lld.is_elf_lld(each.link.linker) for each in targets),
        )
        with setup.open_collector(problem, programs) as collector:
            toolchain = collector.toolchain
            _print_advice(programs, targets, toolchain, values.num_workers)
            if not collector.executor.plugin:
                progress.say("With the plugin this would save more. Run `compiler-rl setup`.")
            network = tuning.starting_policy(values.policy_path, folder, collector)
            result = tune(programs, network, folder, collector, settings)
        use.write(folder.path, targets)
        found = summary.read(folder, toolchain)
        page = report.write(folder, found)
    print(summary.describe(found))
    tuning_options.print_shortage(result)
    path = Path(values.output_path)
    print("\nApply it with one setting:")
    print(f"  CMake: {shlex.quote(f'-DCMAKE_PROJECT_INCLUDE={path}/use.cmake')}")
    print(f"  Make:  include {path}/use.mk")
    print(f"Report: {page}")


def _is_bare_metal(corpus: Corpus) -> bool:
    module, _ = corpus.load(corpus.modules[0])
    return bool(_BARE_METAL.search(cc1.value_of(module.arguments, "-triple") or ""))


def _print_advice(
    programs: Sequence[Corpus], targets: Sequence[Target], toolchain: Toolchain, workers: int
) -> None:
    for corpus, target in zip(programs, targets, strict=True):
        if not (missing := advice.missing_flags(corpus, toolchain, workers, target)):
            continue
        rows = [
            {
                f"plain flags that {target.name} lacks": " ".join(
                    dict.fromkeys([*each.compile_flags, *each.link_flags])
                ),
                "bytes they would save": f"{each.saved:,}",
            }
            for each in missing
        ]
        cautions = [each.caution for each in missing if each.caution]
        closing = "Add these first, and run this again. They are not counted in what follows."
        print(table.format_rows(rows), *cautions, closing, "", sep="\n", flush=True)
