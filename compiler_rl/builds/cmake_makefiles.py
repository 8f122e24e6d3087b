"""The commands of a build that CMake's Unix Makefiles generator wrote.

Each target has a folder, CMakeFiles/NAME.dir. Its link is in link.txt there, and a dry run of its
build.make prints its compiles.
"""

import collections
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from compiler_rl.builds import archives, build_tool, invocation
from compiler_rl.builds.choice import Candidate
from compiler_rl.builds.invocation import Invocation
from compiler_rl.errors import InputError
from compiler_rl.storage import files

_DEPENDENCY = re.compile(r"^(.+\.dir)/all: (.+\.dir)/all$", re.MULTILINE)
_OBJECT = re.compile(r"^([^#\t\n].*): .*\.dir/flags\.make$", re.MULTILINE)


class Makefiles:
    def __init__(self, folder: Path, program: str) -> None:
        self._folder, self._program = folder, program
        # Any build starts so. The targets are known only afterwards.
        build_tool.ask([program, "cmake_check_build_system"], folder)
        self._links: dict[Path, tuple[Path, Invocation | None]] = {}  # By image, with its folder.
        self._compiles: dict[Path, list[Invocation]] = {}
        self._needs = collections.defaultdict[Path, list[Path]](list)
        for target, needed in _DEPENDENCY.findall(_text(folder / "CMakeFiles/Makefile2")):
            self._needs[folder / _unescaped(target)].append(folder / _unescaped(needed))

    def candidates(self) -> list[Candidate]:
        found = []
        for target in map(
            Path, _text(self._folder / "CMakeFiles/TargetDirectories.txt").split("\n")
        ):
            script = target / "link.txt"
            lines = _text(script).splitlines() if target.is_absolute() and script.is_file() else []
            steps = (each for line in lines for each in invocation.of_line(line, target.parents[1]))
            if link := next((each for each in steps if each.links), None):
                self._links[link.outputs[0]] = target, link
                found.append(Candidate(target.stem, link.outputs[0], not link.is_shared))
            elif made := lines and archives.made_by(shlex.split(lines[0]), target.parents[1]):
                self._links[made[0]] = target, None
                found.append(Candidate(target.stem, made[0], is_executable=False))
        return found

    def objects(self) -> list[Path]:
        scripts = _text(self._folder / "CMakeFiles/TargetDirectories.txt").splitlines()
        built = (Path(each) for each in scripts if Path(each, "build.make").is_file())
        return [self._folder / name for target in built for name in _objects_of(target)]

    def build(self, chosen: Sequence[Candidate]) -> InputError | None:
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        return build_tool.build(
            [self._program, "-k", jobs, *(each.name for each in chosen)], self._folder
        )

    def invocations(self, candidate: Candidate) -> list[Invocation]:
        target, link = self._links[candidate.image]
        targets = [target]
        for each in targets:
            targets += [needed for needed in self._needs[each] if needed not in targets]
        earlier = [step for each, step in self._links.values() if each in targets[1:]]
        compiles = (step for each in targets for step in self._compiles_of(each))
        return [*compiles, *filter(None, [*earlier, link])]

    def _compiles_of(self, target: Path) -> list[Invocation]:
        if target not in self._compiles:
            here, lines = os.path.relpath(target, self._folder), []
            if objects := _objects_of(target):
                # Unlike -B, this leaves custom commands alone, of which a dry run may start some.
                changed = ["-W", f"{here}/flags.make"]
                command = [self._program, "-n", "-f", f"{here}/build.make", *changed, *objects]
                lines = build_tool.ask(command, self._folder).splitlines()
            found = [each for line in lines for each in invocation.of_line(line, self._folder)]
            self._compiles[target] = found
        return self._compiles[target]


def _objects_of(target: Path) -> list[str]:
    return list(map(_unescaped, dict.fromkeys(_OBJECT.findall(_text(target / "build.make")))))


def _unescaped(name: str) -> str:
    return re.sub(r"\\([ #])|\$(\$)", r"\1\2", name).replace("$(EQUALS)", "=")


def _text(path: Path) -> str:
    return files.as_system_text(files.read_text(path))
