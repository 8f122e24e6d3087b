"""Writes a run's results as one self-contained page, report.html in its folder.

The page also shows evaluation.json and explanation.json, if the folder has them.

Example:
  compiler-rl evaluate --data_path other --policy_path runs/mine --json runs/mine/evaluation.json
  compiler-rl report --root_dir runs/mine
"""

from pathlib import Path

from absl import flags

from compiler_rl.cli import options
from compiler_rl.evaluate import report


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "root_dir", "The folder of a run.")


def run(values: flags.FlagValues) -> None:
    print(report.write(Path(values.root_dir)))
