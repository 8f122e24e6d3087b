"""Writes a run's results as one self-contained page, report.html in its folder.

The page also shows evaluation.json and explanation.json, if the folder has them. For the output of
`shrink` or `tune`, it shows the gain by lever, the curve and the functions that changed most.

Example:
  compiler-rl evaluate --data_path other --policy_path runs/mine --json runs/mine/evaluation.json
  compiler-rl report --root_dir runs/mine
"""

from pathlib import Path

from absl import flags

from compiler_rl.cli import options
from compiler_rl.llvm import toolchain
from compiler_rl.policy import decisions
from compiler_rl.reports import report, summary
from compiler_rl.reports import tuned_page as tuned_report
from compiler_rl.search import state
from compiler_rl.search.folder import Folder


def define_flags(values: flags.FlagValues) -> None:
    options.define_path(values, "root_dir", "The folder of a run, or of a tuned result.")


def run(values: flags.FlagValues) -> None:
    folder = Folder(Path(values.root_dir))
    if (folder.path / decisions.FILE_NAME).exists() or (folder.path / state.FILE_NAME).exists():
        print(tuned_report.write(folder, summary.read(folder, toolchain.find())))
    else:
        print(report.write(folder.path))
