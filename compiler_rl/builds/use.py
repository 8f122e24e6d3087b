"""Writing use.cmake and use.mk, each the one setting that applies a result to a build.

People commit them, so they hold no absolute path. Their text is in the files beside this one.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from compiler_rl.builds.target import Target
from compiler_rl.storage import files

_HEADING = "# Written by `compiler-rl shrink`"
_MAKE_WORD = re.compile(r"[\w@+,./-]+")  # Any other character may mean something to make.


def write(folder: Path, targets: Sequence[Target]) -> None:
    """Leaves a file that is already right untouched, since a build may depend on its date."""
    texts = {"use.cmake": _template("use.cmake"), "use.mk": _for_make(folder, targets)}
    for name in texts:
        files.check_replaceable(folder / name, "a file that `shrink` wrote", _is_ours)
    for name, text in texts.items():
        if not (folder / name).is_file() or files.read_text(folder / name) != text:
            files.write_text(folder / name, text)


def _for_make(folder: Path, targets: Sequence[Target]) -> str:
    def relative(path: Path) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))

    steps = [step for target in targets for step in target.invocations]
    links = [
        (relative(link.directory), os.path.basename(link.words[0]))
        for link in (target.invocations[-1] for target in targets)
    ]
    lists = {
        "NAMES": _words(n for step in steps for n in step.output_names if not os.path.isabs(n)),
        "PATHS": _words(relative(path) for step in steps for path in step.outputs),
        "TOOLS": _words(os.path.basename(step.words[0]) for step in steps),
        "LINKS": [
            "|".join(link) for link in sorted(set(links)) if all(map(_MAKE_WORD.fullmatch, link))
        ],
        "SUBFOLDERS": ["yes"] * (len({step.directory for step in steps}) > 1),
    }
    return re.sub(
        r"@([A-Z]+)@",
        lambda mark: "".join(f" \\\n  {word}" for word in lists[mark[1]]),
        _template("use.mk"),
    )


def _words(names: Iterable[str]) -> list[str]:
    return sorted(set(filter(_MAKE_WORD.fullmatch, names)))


def _template(name: str) -> str:
    return files.read_text(Path(__file__).with_name(name))


def _is_ours(path: Path) -> bool:
    return path.is_file() and files.read_text(path).startswith(_HEADING)
