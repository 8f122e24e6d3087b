"""Which of a build's programs and libraries the user means."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl import progress
from compiler_rl.errors import InputError


class Candidate(NamedTuple):
    name: str
    image: Path
    is_executable: bool
    is_test: bool = False


def choose(candidates: Sequence[Candidate], names: Sequence[str], folder: Path) -> list[Candidate]:
    """Those with `names`, or else the programs. A file's name may be relative to `folder`."""
    if names:
        return list(dict.fromkeys(_named(name, candidates, folder) for name in names))
    programs = [each for each in candidates if each.is_executable]
    if not programs:
        fix = f"Name a library with --target: {_listing(candidates)}."
        raise InputError(
            "The build links no executable. "
            + (fix if candidates else "Sizes are those of a link, so add a program or library.")
        )
    if len(programs) == 1:
        return programs
    taken = [each for each in programs if not each.is_test]
    if not taken:
        raise InputError(
            f"Each executable is a test. Name one with --target: {_listing(programs)}."
        )
    tests = [each for each in programs if each.is_test]
    left_out = f", and leaving out the tests {_listing(tests)}" if tests else ""
    progress.say(f"Taking {_listing(taken)}{left_out}. Choose others with --target.")
    return taken


def _named(name: str, candidates: Sequence[Candidate], folder: Path) -> Candidate:
    paths = {os.path.realpath(name), os.path.realpath(folder / name)}
    by_name = [each for each in candidates if each.name == name]
    by_path = [each for each in candidates if os.path.realpath(each.image) in paths]
    by_file_name = [each for each in candidates if each.image.name == name]
    for found in (by_name, by_path, by_file_name):
        if len(found) == 1:
            return found[0]
    if several := by_name or by_path or by_file_name:
        images = ", ".join(str(each.image) for each in several)
        raise InputError(f"Several targets are called {name}. Give --target one of {images}.")
    raise InputError(
        f"The build links no program or library called {name}. It links: "
        f"{_listing(candidates) or 'nothing'}."
    )


def _listing(candidates: Sequence[Candidate]) -> str:
    return ", ".join(sorted(each.name for each in candidates))
