"""Writing use.cmake and use.mk, each the one setting that applies a result to a build.

People commit them, so they hold no absolute path. Their text is in the files beside this one.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from compiler_rl.builds.invocation import Invocation
from compiler_rl.builds.target import Target
from compiler_rl.errors import InputError
from compiler_rl.storage import files

_HEADING = "# Written by `compiler-rl shrink`"
_MAKE_WORD = re.compile(r"[\w@+,./-]+")  # Any other character may mean something to make.
# Each names a file that CMake's project() includes. {} stands for the top project's name.
_CMAKE_HOOKS = (
    "CMAKE_PROJECT_INCLUDE", "CMAKE_PROJECT_{}_INCLUDE",
    "CMAKE_PROJECT_INCLUDE_BEFORE", "CMAKE_PROJECT_{}_INCLUDE_BEFORE",
)  # fmt: skip


def write(folder: Path, targets: Sequence[Target]) -> None:
    """Leaves a file that is already right untouched, since a build may depend on its date."""
    texts = {"use.cmake": _template("use.cmake"), "use.mk": _for_make(folder, targets)}
    for name in texts:
        files.check_replaceable(folder / name, "a file that `shrink` wrote", _is_ours)
    for name, text in texts.items():
        if not (folder / name).is_file() or files.read_text(folder / name) != text:
            files.write_text(folder / name, text)


def cmake_setting(folder: Path, build_dir: Path | None) -> str:
    """The argument of cmake, not quoted, that applies the result in `folder` to that build.

    It sets a variable that the project, its toolchain file and its cache leave free.
    """
    if not (build_dir and (build_dir / "CMakeCache.txt").is_file()):
        return f"-D{_CMAKE_HOOKS[0]}={folder}/use.cmake"
    text = files.read_text(build_dir / "CMakeCache.txt")
    cache = dict(re.findall(r"^([^#/:\n]+):\w+=(.*)$", text, re.MULTILINE))
    scripts = "\n".join(map(files.read_text, _cmake_scripts(build_dir)))
    assigned = re.findall(r'(?im)^[^#\n]*\b(?:set\s*\(|list\s*\(\s*\w+)\s*"?([^\s")]+)', scripts)
    taken = [re.sub(r"\$\{.*\}", lambda _: cache["CMAKE_PROJECT_NAME"], each) for each in assigned]
    taken += [name for name, value in cache.items() if value and not _names_use_file(value)]
    hooks = [hook.format(cache["CMAKE_PROJECT_NAME"]) for hook in _CMAKE_HOOKS]
    if not (free := [hook for hook in hooks if hook not in taken]):
        raise InputError(
            f"The build in {build_dir} sets all of {', '.join(hooks)}. To apply the result, add "
            f"`include({folder}/use.cmake)` to its CMakeLists.txt."
        )
    # CMake looks for a relative name in the top source folder.
    is_there = os.path.realpath(cache["CMAKE_HOME_DIRECTORY"]) == os.getcwd()
    return f"-D{free[0]}={folder if is_there else folder.absolute()}/use.cmake"


def _names_use_file(value: str) -> bool:
    return ";" not in value and os.path.basename(value) == "use.cmake"


def _cmake_scripts(build_dir: Path) -> list[Path]:
    """The files that CMake read, which it lists so as to run again when they change."""
    names = []
    for listing in (*build_dir.glob("build.ninja"), *build_dir.glob("CMakeFiles/common.ninja")):
        for line in re.findall(r": RERUN_CMAKE (.*)", files.read_text(listing)):
            names += [re.sub(r"\$(.)", r"\1", w) for w in re.findall(r"(?:\$.|\S)+", line)]
    for listing in build_dir.glob("CMakeFiles/Makefile.cmake"):
        names += re.findall(r'"(.*)"', files.read_text(listing).partition("\n  )")[0])
    paths = (build_dir / name for name in names if name.endswith((".cmake", ".txt")))
    return [path for path in paths if path.is_file() and not _is_ours(path)]


def _for_make(folder: Path, targets: Sequence[Target]) -> str:
    def relative(path: Path) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(folder))

    steps = [step for target in targets for step in target.invocations]
    links = [
        (relative(link.directory), "name" if link.is_from_path else "path", _name(link))
        for link in (target.invocations[-1] for target in targets)
    ]
    lists = {
        "NAMES": _words(n for step in steps for n in step.output_names if not os.path.isabs(n)),
        "PATHS": _words(relative(path) for step in steps for path in step.outputs),
        "TOOLS": _words(map(_name, steps)),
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


def _name(step: Invocation) -> str:
    return os.path.basename(step.words[0])


def _words(names: Iterable[str]) -> list[str]:
    return sorted(set(filter(_MAKE_WORD.fullmatch, names)))


def _template(name: str) -> str:
    return files.read_text(Path(__file__).with_name(name))


def _is_ours(path: Path) -> bool:
    return path.is_file() and files.read_text(path).startswith(_HEADING)
