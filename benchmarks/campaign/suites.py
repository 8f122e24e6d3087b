"""The train programs whose source distributions bring a test suite that needs nothing else."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from compiler_rl.programs import build, catalogue

from . import trial
from .machines import HOST
from .subjects import Subject

_WAYS = [way for way in dict.fromkeys(trial.WAYS) if way.machine == HOST]


def prepared(name: str, seed: int, folder: Path) -> trial.Trial:
    """Six consecutive seeds go through each kind of LTO and each route."""
    return trial.Trial(SUITES[name](folder), _WAYS[seed % len(_WAYS)], seed, folder)


def _sources(name: str) -> tuple[Path, ...]:
    program = catalogue.PROGRAMS[name]
    return tuple(build.prepared_tree(program) / each for each in build.source_names(program))


def _lua(folder: Path) -> Subject:
    sources = _sources("lua")
    shutil.copytree(sources[0].with_name("testes"), folder, dirs_exist_ok=True)
    # _U leaves out the tests that need a debug build of Lua, or much memory.
    arguments = ("-e", "_U=true", "all.lua")
    flags = catalogue.PROGRAMS["lua"].flags
    return Subject("Lua", sources, flags, arguments=arguments, seconds=200, success="final OK")


def _zlib(tests: str, folder: Path) -> Subject:
    sources = _sources("zlib")
    root = sources[0].parent
    flags = (*catalogue.PROGRAMS["zlib"].flags, f"-I{root}")
    return Subject("zlib", (*sources, root / "test" / tests), flags)


def _re2(folder: Path) -> Subject:
    """Those of its tests that take moments."""
    sources = _sources("re2")
    root = sources[0].parents[1]
    names = ("compile_test", "dump", "parse_test", "re2_test", "set_test", "simplify_test")
    tests = (root / "util/test.cc", *(root / f"re2/testing/{name}.cc" for name in names))
    return Subject("RE2", (*sources, *tests), (f"-I{root}",), seconds=200, success="PASS")


SUITES: dict[str, Callable[[Path], Subject]] = {
    "lua": _lua,
    "zlib": functools.partial(_zlib, "example.c"),
    "zlib-inflate": functools.partial(_zlib, "infcover.c"),
    "re2": _re2,
}
