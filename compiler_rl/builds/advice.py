"""The ordinary flags that a build lacks, each with the bytes that a rebuild shows it to save.

None overrides a flag that the user gave, and none counts unless its image passes the checks.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from compiler_rl.binary.elf import Elf
from compiler_rl.builds.breakage import Original
from compiler_rl.builds.rebuild import Modules, Rebuilder
from compiler_rl.builds.target import Target
from compiler_rl.corpus import module_cache
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, lld
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.reports import table
from compiler_rl.storage import files, scratch

_FILE_NAME = "advice.json"  # In the corpus, so that a second run measures nothing.
_VERSION = 2
_SECTIONS = ("-ffunction-sections", "-fdata-sections")
_FOLD = "--icf=safe"


@dataclasses.dataclass(frozen=True)
class Advice:
    """Either flags to add, or only a `caution` about flags that are not advised."""

    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]  # For the program that the build links with.
    saved: int  # Bytes of flash, on top of the advice before it.
    caution: str = ""


class _Build(NamedTuple):
    modules: Modules
    link: tuple[str, ...]  # lld's arguments.
    refused: frozenset[str]  # The flags whose opposite the user gave.
    added: tuple[str, ...] = ()  # To each compile, by the advice so far.


class _Change(NamedTuple):
    compile_flags: tuple[str, ...]
    linker_flags: tuple[str, ...]  # As lld takes them.


def missing_flags(
    corpus: Corpus, toolchain: Toolchain, workers: int, target: Target
) -> list[Advice]:
    """Each is measured on top of those before it. `corpus` is `target`'s, from `corpora`."""
    program, _ = corpus.load_program()
    assert program.link
    modules = {each.name: each for each in program.sources}
    build = _Build(modules, program.link.arguments, _refused(target))
    if not any(step(build) for step in _STEPS):
        return []
    how = target.link.linker, target.links_without_driver, *sorted(build.refused)
    key = module_cache.key(program.content, toolchain.identity, *how)
    with contextlib.suppress(InputError, KeyError, TypeError, ValueError):
        stored = files.read_json(corpus.path / _FILE_NAME)
        if (stored["format_version"], stored["key"]) == (_VERSION, key):
            return [Advice(tuple(a), tuple(b), saved, why) for a, b, saved, why in stored["advice"]]
    with scratch.directory() as folder:
        found = _measure(build, Rebuilder(corpus, toolchain, workers, folder), toolchain, target)
    rows = [dataclasses.astuple(each) for each in found]
    value = {"format_version": _VERSION, "key": key, "advice": rows}
    files.write_json(corpus.path / _FILE_NAME, value)
    return found


def describe(name: str, found: Sequence[Advice]) -> str:
    """What to print about the program `name`."""
    rows = [
        {
            f"plain flags that {name} lacks": _words(each.compile_flags, each.link_flags),
            "bytes they would save": f"{each.saved:,}",
        }
        for each in found
        if each.saved
    ]
    closing = "Add these first, and run this again. They are not counted in what follows."
    lines = [table.format_rows(rows), closing] if rows else []
    return "\n".join([*lines, *(each.caution for each in found if each.caution)])


def _measure(
    build: _Build, rebuilder: Rebuilder, toolchain: Toolchain, target: Target
) -> list[Advice]:
    found, own = [], len(build.link)
    image = rebuilder.image(build.modules, ())
    original, size = Original(toolchain, image, target.link), Elf(image).sizes().flash
    for step in _STEPS:
        if not (change := step(build)):
            continue
        try:
            tried = _applied(change, build, rebuilder, target)
            image = rebuilder.image(tried.modules, tried.link[own:])
        except ToolError as error:
            if error.is_from_full_disk:
                raise
            continue
        if (saved := size - Elf(image).sizes().flash) <= 0:
            continue
        is_lto, link_flags = "-flto" in change.compile_flags, _link_flags(change, target)
        objects = rebuilder.objects((build if is_lto else tried).modules)
        # Only the linker's collector loses code that is needed. Otherwise it was inlined.
        lost = original.lost_sections(image, objects, code=step is _garbage_collection)
        if reason := _remedy(lost, is_lto) if lost else original.fault(image):
            caution = f"Not advised: {_words(change.compile_flags, link_flags)}, as {reason}."
            found.append(Advice((), (), 0, caution))
        elif step is _smallest_level:
            caution = f"-Oz in place of your -Os would save {saved:,} bytes, but may run slower."
            found.append(Advice((), (), 0, caution))
        else:
            found.append(Advice(change.compile_flags, link_flags, saved))
            build, size = tried, size - saved
    return found


def _remedy(lost: Sequence[str], is_lto: bool) -> str:
    keeps = " ".join(f"KEEP(*({name}))" for name in lost)
    fix = f"write {keeps} in the linker script"
    if is_lto:
        fix = "give its variables __attribute__((used))"
    return f"the image would lose {', '.join(lost)}. To keep that, {fix}, and run this again"


def _refused(target: Target) -> frozenset[str]:
    driver = {word for each in target.invocations if not each.is_linker for word in each.words}
    flags = {flag for flag in (*_SECTIONS, "-flto") if f"-fno-{flag[2:]}" in driver}
    chose_linker = target.links_without_driver or any(
        word.startswith(("-fuse-ld=", "--ld-path=")) for word in target.invocations[-1].words
    )
    if chose_linker and not lld.is_lld(target.link.linker):
        flags |= {_FOLD, "-flto"}  # They are measured with lld.
    return frozenset(flags)


def _garbage_collection(build: _Build) -> _Change | None:
    chosen = _last(build.link, "gc-sections", "no-gc-sections")
    change = _Change(_lacking(build, _SECTIONS), () if chosen else ("--gc-sections",))
    return change if any(change) and chosen != "no-gc-sections" else None


def _folding(build: _Build) -> _Change | None:
    if _FOLD in build.refused or _last(build.link, "icf=all", "icf=safe", "icf=none"):
        return None
    # lld folds sections, so this needs them even where they alone saved nothing.
    return _Change(_lacking(build, _SECTIONS[:1]), (_FOLD,))


def _lto(build: _Build) -> _Change | None:
    # Where only some modules have it, the others are usually left out on purpose.
    has_lto = any(w.startswith("-flto=") for m in build.modules.values() for w in m.arguments)
    return None if has_lto or "-flto" in build.refused else _Change(("-flto",), ())


def _smallest_level(build: _Build) -> _Change | None:
    """The level is the user's choice, so this comes last, and is only mentioned."""
    return _Change(("-Oz",), ()) if _at_os(build.modules) else None


_STEPS: Sequence[Callable[[_Build], _Change | None]] = (
    _garbage_collection,
    _folding,
    _lto,
    _smallest_level,
)


def _at_os(modules: Modules) -> Modules:
    return {n: m for n, m in modules.items() if cc1.optimisation_level(m.arguments) == "-Os"}


def _lacking(build: _Build, flags: Sequence[str]) -> tuple[str, ...]:
    """Under LTO, lld gives every function and variable a section anyway."""
    native = [m.arguments for m in build.modules.values() if not cc1.emits_bitcode(m.arguments)]
    allowed = (flag for flag in flags if flag not in build.refused)
    return tuple(flag for flag in allowed if any(flag not in words for words in native))


def _last(arguments: Sequence[str], *options: str) -> str | None:
    names = (word.lstrip("-") for word in reversed(arguments) if word.startswith("-"))
    return next((name for name in names if name in options), None)


def _applied(change: _Change, build: _Build, rebuilder: Rebuilder, target: Target) -> _Build:
    modules, link = build.modules, (*build.link, *change.linker_flags)
    if "-Oz" in change.compile_flags:  # The level is an attribute of each function in the bitcode.
        fresh = rebuilder.from_source(_at_os(modules), target, ("-Oz", *build.added))
        modules = {**modules, **fresh}
    elif "-flto" in change.compile_flags:
        cpu = cc1.value_of(next(iter(modules.values())).arguments, "-target-cpu")
        if cpu and not target.links_without_driver:
            link = (*link, f"-plugin-opt=mcpu={cpu}")  # As the driver does.
        modules = {name: _for_lto(each) for name, each in modules.items()}
    else:
        modules = {name: _with_flags(each, change.compile_flags) for name, each in modules.items()}
    return _Build(modules, link, build.refused, (*build.added, *change.compile_flags))


def _for_lto(module: Module) -> Module:
    words = ["-emit-llvm-bc" if word == "-emit-obj" else word for word in module.arguments]
    return dataclasses.replace(module, arguments=(*words, "-flto=full", "-flto-unit"))


def _with_flags(module: Module, flags: Sequence[str]) -> Module:
    if cc1.emits_bitcode(module.arguments):
        return module
    added = [flag for flag in flags if flag not in module.arguments]
    return dataclasses.replace(module, arguments=(*module.arguments, *added))


def _words(compile_flags: Sequence[str], link_flags: Sequence[str]) -> str:
    return " ".join(dict.fromkeys([*compile_flags, *link_flags]))


def _link_flags(change: _Change, target: Target) -> tuple[str, ...]:
    if target.links_without_driver:
        return change.linker_flags
    is_lto = "-flto" in change.compile_flags
    flags = ("-flto",) if is_lto else tuple(f"-Wl,{flag}" for flag in change.linker_flags)
    needs_lld = is_lto or _FOLD in change.linker_flags
    return ("-fuse-ld=lld", *flags) if needs_lld and not lld.is_lld(target.link.linker) else flags
