"""The targets of a CMake build folder. Asking CMake itself would take a new configure step."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from compiler_rl.builds.choice import Candidate
from compiler_rl.builds.cmake_makefiles import Makefiles
from compiler_rl.builds.ninja import Ninja
from compiler_rl.errors import InputError
from compiler_rl.storage import files

CACHE = "CMakeCache.txt"
_LINK_RULE = re.compile(r"\w+?_(EXECUTABLE|(?:SHARED|MODULE|STATIC)_LIBRARY)_LINKER__(.+)")
_TEST = re.compile(r'^\s*add_test\((?:\[=*\[.*?\]=*\]|"[^"]*"|\S+) "([^"]*)"', re.MULTILINE)
# What the test discovery of GoogleTest, Catch2 and doctest writes.
_DISCOVERED = re.compile(r'^include\(".*/([^/]+?)(?:\[\d+\]|-\w{7})?_include[-\w]*\.cmake"', re.M)
_SUBFOLDER = re.compile(r'^subdirs\("(.*)"\)', re.MULTILINE)
_INSTALLED = re.compile(r'TYPE EXECUTABLE .*?FILES\s+"([^"]*)"')


def open_build(folder: Path) -> tuple[Ninja | Makefiles, list[Candidate]]:
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", _text(folder / CACHE), re.MULTILINE))
    home = Path(cache.get("CMAKE_CACHEFILE_DIR", folder))
    if os.path.realpath(home) != os.path.realpath(folder):
        raise InputError(f"{folder} was configured as {home}. Configure it again where it is now.")
    generator, program = cache.get("CMAKE_GENERATOR", ""), cache.get("CMAKE_MAKE_PROGRAM")
    tool: Ninja | Makefiles
    if generator.startswith("Ninja") and (home / "build.ninja").is_file():
        tool = Ninja(home, program or "ninja")
        candidates = list(_of_rules(tool.rules(), cache.get("CMAKE_BUILD_TYPE", "")))
    elif generator == "Unix Makefiles" and (home / "Makefile").is_file():
        tool = Makefiles(home, program or "make")
        candidates = tool.candidates()
    else:
        raise InputError(
            f"{folder} holds no finished build files of CMake's Ninja or Unix Makefiles generator. "
            "Configure it with one of those, or give the build's command after `--`."
        )
    tests, installed = set(_tests(home)), set[str]()
    for script in home.rglob("cmake_install.cmake") if tests else ():
        installed.update(_INSTALLED.findall(_text(script)))
    marked = [
        each._replace(is_test=True)
        if {each.name, str(each.image)} & tests and str(each.image) not in installed
        else each
        for each in candidates
    ]
    return tool, marked


def _of_rules(rules: dict[Path, str], configuration: str) -> Iterator[Candidate]:
    """A link's rule is named after its target and configuration. Byproducts follow its output."""
    seen = set()
    for image, rule in rules.items():
        if (match := _LINK_RULE.fullmatch(rule)) and rule not in seen:
            seen.add(rule)
            name = re.sub(r"\.([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), match[2])
            name = re.sub(rf"_({re.escape(configuration)}|[^_]*)$", "", name, count=1)
            yield Candidate(name, image, match[1] == "EXECUTABLE")


def _tests(folder: Path) -> Iterator[str]:
    """The files or targets that ctest runs. ctest itself names only those that are built."""
    if (folder / "CTestTestfile.cmake").is_file():
        text = _text(folder / "CTestTestfile.cmake")
        yield from (*_TEST.findall(text), *_DISCOVERED.findall(text))
        for name in _SUBFOLDER.findall(text):
            yield from _tests(folder / name)


def _text(path: Path) -> str:
    return files.as_system_text(files.read_text(path))
