"""The ordinary flags that a build lacks, each with the bytes that a rebuild shows it to save."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from compiler_rl.builds.rebuild import Modules, Rebuilder
from compiler_rl.builds.target import Target
from compiler_rl.corpus import module_cache
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, lld
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import files, scratch

_FILE_NAME = "advice.json"  # In the corpus, so that a second run measures nothing.
_VERSION = 1
_SECTIONS = ("-ffunction-sections", "-fdata-sections")
_GC_CAUTION = "A linker script must KEEP what nothing refers to, such as a vector table."
_ICF_CAUTION = "Use --icf=safe instead if the program compares pointers to functions."


@dataclasses.dataclass(frozen=True)
class Advice:
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]  # For the program that the build links with.
    saved: int  # Bytes of flash, on top of the advice before it.
    caution: str = ""


class _Build(NamedTuple):
    modules: Modules
    link: tuple[str, ...]  # lld's arguments.


class _Change(NamedTuple):
    compile_flags: tuple[str, ...]
    linker_flags: tuple[str, ...]  # As lld takes them.
    caution: str = ""


def missing_flags(
    corpus: Corpus, toolchain: Toolchain, workers: int, target: Target
) -> list[Advice]:
    """Each is measured on top of those before it. `corpus` is `target`'s, from `corpora`."""
    program, _ = corpus.load_program()
    assert program.link
    build = _Build({each.name: each for each in program.sources}, program.link.arguments)
    if not any(step(build) for step in _STEPS):
        return []
    key = module_cache.key(
        program.content, toolchain.identity, target.link.linker, target.links_without_driver
    )
    with contextlib.suppress(InputError, KeyError, TypeError, ValueError):
        stored = files.read_json(corpus.path / _FILE_NAME)
        if (stored["format_version"], stored["key"]) == (_VERSION, key):
            return [Advice(tuple(a), tuple(b), saved, why) for a, b, saved, why in stored["advice"]]
    with scratch.directory() as folder:
        found = _measure(build, Rebuilder(corpus, toolchain, workers, folder), target)
    rows = [dataclasses.astuple(each) for each in found]
    value = {"format_version": _VERSION, "key": key, "advice": rows}
    files.write_json(corpus.path / _FILE_NAME, value)
    return found


def _measure(build: _Build, rebuilder: Rebuilder, target: Target) -> list[Advice]:
    found, own = [], len(build.link)
    size = rebuilder.flash(build.modules, ())
    for step in _STEPS:
        if not (change := step(build)):
            continue
        try:
            tried = _applied(change, build, rebuilder, target)
            smaller = rebuilder.flash(tried.modules, tried.link[own:])
        except ToolError as error:
            if error.is_from_full_disk:
                raise
            continue
        if smaller < size:
            link_flags = _link_flags(change, target)
            found.append(Advice(change.compile_flags, link_flags, size - smaller, change.caution))
            build, size = tried, smaller
    return found


def _smallest_level(build: _Build) -> _Change | None:
    return _Change(("-Oz",), ()) if _at_os(build.modules) else None


def _garbage_collection(build: _Build) -> _Change | None:
    sections = _lacking(build, _SECTIONS)
    collects = _last(build.link, "gc-sections", "no-gc-sections") == "gc-sections"
    if collects:
        return _Change(sections, ()) if sections else None
    return _Change(sections, ("--gc-sections",), _GC_CAUTION)


def _folding(build: _Build) -> _Change | None:
    if _last(build.link, "icf=all", "icf=safe", "icf=none") == "icf=all":
        return None
    # lld folds sections, so this needs them even where they alone saved nothing.
    return _Change(_lacking(build, _SECTIONS[:1]), ("--icf=all",), _ICF_CAUTION)


def _lto(build: _Build) -> _Change | None:
    # Where only some modules have it, the others are usually left out on purpose.
    has_lto = any(w.startswith("-flto=") for m in build.modules.values() for w in m.arguments)
    return None if has_lto else _Change(("-flto",), ())


_STEPS: Sequence[Callable[[_Build], _Change | None]] = (
    _smallest_level,
    _garbage_collection,
    _folding,
    _lto,
)


def _at_os(modules: Modules) -> Modules:
    return {n: m for n, m in modules.items() if cc1.optimisation_level(m.arguments) == "-Os"}


def _lacking(build: _Build, flags: Sequence[str]) -> tuple[str, ...]:
    """Under LTO, lld gives every function and variable a section anyway."""
    native = [m.arguments for m in build.modules.values() if not cc1.emits_bitcode(m.arguments)]
    return tuple(flag for flag in flags if any(flag not in words for words in native))


def _last(arguments: Sequence[str], *options: str) -> str | None:
    names = (word.lstrip("-") for word in reversed(arguments) if word.startswith("-"))
    return next((name for name in names if name in options), None)


def _applied(change: _Change, build: _Build, rebuilder: Rebuilder, target: Target) -> _Build:
    modules, link = build.modules, (*build.link, *change.linker_flags)
    if "-Oz" in change.compile_flags:  # The level is an attribute of each function in the bitcode.
        return _Build({**modules, **rebuilder.from_source(_at_os(modules), target, "-Oz")}, link)
    if "-flto" in change.compile_flags:
        cpu = cc1.value_of(next(iter(modules.values())).arguments, "-target-cpu")
        if cpu and not target.links_without_driver:
            link = (*link, f"-plugin-opt=mcpu={cpu}")  # As the driver does.
        return _Build({name: _for_lto(each) for name, each in modules.items()}, link)
    return _Build({n: _with_flags(m, change.compile_flags) for n, m in modules.items()}, link)


def _for_lto(module: Module) -> Module:
    words = ["-emit-llvm-bc" if word == "-emit-obj" else word for word in module.arguments]
    return dataclasses.replace(module, arguments=(*words, "-flto=full", "-flto-unit"))


def _with_flags(module: Module, flags: Sequence[str]) -> Module:
    if cc1.emits_bitcode(module.arguments):
        return module
    added = [flag for flag in flags if flag not in module.arguments]
    return dataclasses.replace(module, arguments=(*module.arguments, *added))


def _link_flags(change: _Change, target: Target) -> tuple[str, ...]:
    if target.links_without_driver:
        return change.linker_flags
    is_lto = "-flto" in change.compile_flags
    flags = ("-flto",) if is_lto else tuple(f"-Wl,{flag}" for flag in change.linker_flags)
    needs_lld = is_lto or "--icf=all" in change.linker_flags
    return ("-fuse-ld=lld", *flags) if needs_lld and not lld.is_lld(target.link.linker) else flags
