"""Runs the whole pipeline on real open-source code.

It fetches and extracts a few programs, trains an inlining policy on them from scratch, exports it,
and links LibSass, which the policy has never seen, with and without it. That link makes a real
executable, with --gc-sections and --icf=safe but without LTO. --minutes is for the training alone.

Example:
  compiler-rl demo --root_dir runs/demo
"""

import dataclasses
import time
from pathlib import Path

from absl import flags

from compiler_rl import progress
from compiler_rl.cli import options, training_options
from compiler_rl.errors import InputError
from compiler_rl.library import arguments
from compiler_rl.llvm import toolchain
from compiler_rl.policy import locate
from compiler_rl.programs import build
from compiler_rl.programs.catalogue import PROGRAMS
from compiler_rl.programs.executable import Executable
from compiler_rl.reports import report
from compiler_rl.reports.scores import format_scores
from compiler_rl.scoring.scores import score_all, scores_as_json
from compiler_rl.storage import files

_MINUTES = 7.0
_TRAIN = (
    PROGRAMS["re2"],
    dataclasses.replace(PROGRAMS["abseil"], every=2),
    dataclasses.replace(PROGRAMS["grpc"], every=8),
)
_TEST = PROGRAMS["libsass"]


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "root_dir", "The folder for the run, its export and its report.")
    training_options.define_budget(values, _MINUTES)
    options.define_seed(values)
    options.define_compiling(values)


def run(values: flags.FlagValues) -> None:
    if values.problem != "inlining":
        raise InputError("The demo is of inlining only. For other problems, use train_locally.")
    minutes = arguments.minutes(values.minutes, values.num_iterations, _MINUTES)
    setup, root_dir = options.setup(values), Path(values.root_dir)
    clang = toolchain.find(values.clang_path)
    clang.tool("ld.lld")
    setup.load_training_gin("ppo.gin")
    problem, _ = setup.problem_and_policy()
    problem.check(clang, [])

    # Imported late, so that help and mistakes do not wait for TensorFlow.
    from compiler_rl import export
    from compiler_rl.training.run.budget import Budget
    from compiler_rl.training.train import train

    export.check_output(root_dir / "export")
    corpora = [build.corpus(each, clang, values.num_workers) for each in _TRAIN]
    unseen = Executable(_TEST, clang, lto="none").corpus(values.num_workers)
    with setup.open_collector(problem, corpora) as collector:
        budget = Budget(minutes, values.num_iterations, time.monotonic())
        summary = train(root_dir, corpora, collector, budget, seed=values.seed)
        progress.say(training_options.describe(summary, root_dir))
        policy = locate.load_network(root_dir)
        scores = score_all([unseen], policy, collector)
    export.export(policy, root_dir / "export")
    files.write_json(root_dir / "evaluation.json", scores_as_json(problem.name, scores))
    gain = scores[0].gain
    print(
        f"{format_scores(scores)}\n\n"
        f"LibSass, which the policy never trained on, links {abs(gain):.2%} "
        f"{'smaller' if gain >= 0 else 'larger'} than with plain -Oz.\n"
        "Both are real executables, linked with --gc-sections and --icf=safe but without LTO.\n"
        f"Policy: {root_dir / 'export'}\nReport: {report.write(root_dir)}"
    )
