"""The targets of a Meson build folder, from the introspection files that Meson keeps there."""

import os
import shutil
from pathlib import Path

from compiler_rl.builds.choice import Candidate
from compiler_rl.builds.ninja import Ninja
from compiler_rl.errors import InputError
from compiler_rl.storage import files

INFO = "meson-info"
_LINKED = ("executable", "shared library", "shared module", "static library")


def open_build(folder: Path) -> tuple[Ninja, list[Candidate]]:
    if not (folder / "build.ninja").is_file():
        raise InputError(f"{folder} has no build.ninja. Set it up with Meson's Ninja back end.")
    found = map(shutil.which, (os.environ.get("NINJA", "ninja"), "ninja-build"))
    ninja = Ninja(folder, next(filter(None, found), "ninja"))
    targets, tests, benchmarks, info = (
        files.read_json(folder / INFO / f"{name}.json")
        for name in ("intro-targets", "intro-tests", "intro-benchmarks", "meson-info")
    )
    run = {test["cmd"][0] for test in (*tests, *benchmarks)}
    candidates = []
    for target in targets:
        if target["type"] in _LINKED:
            file = target["filename"][0]
            image = folder / os.path.relpath(file, info["directories"]["build"])
            is_test = file in run and not target.get("installed")
            is_executable = target["type"] == "executable"
            candidates.append(Candidate(target["name"], image, is_executable, is_test))
    return ninja, candidates
