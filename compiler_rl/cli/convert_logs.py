"""Turns the training logs of a development-mode clang into a trace, as collect_traces writes.

Example:
  clang -Oz -c a.cpp -mllvm -enable-ml-inliner=development -mllvm -training-log=logs/a.log
  compiler-rl convert_logs --data_path logs --output_path default.tfrecord
"""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from compiler_rl import problems, progress
from compiler_rl.cli import options
from compiler_rl.errors import InputError
from compiler_rl.policy.interface import Action
from compiler_rl.problems import logged
from compiler_rl.problems.episode import Episode


def define_flags(values: flags.FlagValues) -> None:
    text = "A log, a folder of logs or a glob pattern. May be repeated."
    flags.DEFINE_multi_string("data_path", None, text, flag_values=values, required=True)
    options.define_path(values, "output_path", "The trace to write; compressed if it ends in .gz.")
    text = "inlining, regalloc_eviction or regalloc_priority."
    flags.DEFINE_string("problem", "inlining", text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    action = problems.find(values.problem).action
    output = Path(values.output_path)
    found = dict.fromkeys(path for pattern in values.data_path for path in _expand(pattern))
    # The folder of logs may hold the trace of an earlier conversion.
    logs = [path for path in found if path.resolve() != output.resolve()]

    from compiler_rl.traces import files as trace_files  # Late, so that help is quick.

    count = trace_files.write(output, _episodes(logs, action), action)
    print(f"{output}: {count} episodes from {len(logs)} logs")


def _expand(pattern: str) -> list[Path]:
    path = Path(pattern)
    if path.is_dir():
        candidates = list(path.rglob("[!.]*"))
    else:
        candidates = [path] if path.exists() else list(map(Path, glob.glob(pattern)))
    if logs := sorted(each for each in candidates if each.is_file()):
        return logs
    raise InputError(f"There is no log at {pattern}. Check --data_path.")


def _episodes(logs: Sequence[Path], action: Action) -> Iterator[Episode]:
    decisions, informative = 0, False
    with progress.bar("Converting", len(logs)) as bar:
        for path in logs:
            for episode in logged.episodes(path, action):
                decisions += len(episode)
                informative = informative or any(episode.observations.tobytes())
                yield episode
            bar.update()
    if not decisions:
        raise InputError("The logs hold no decision. Log an optimised build of more code.")
    if not informative:
        raise InputError(
            "Every feature in the logs is 0, as when LLVM's priority advisor logs without a "
            "model. Log with a model, or use `compiler-rl collect_traces`."
        )
