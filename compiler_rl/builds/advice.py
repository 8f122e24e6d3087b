"""The ordinary flags that a build lacks, each with the bytes that a rebuild shows it to save.

None overrides a flag that the user gave, and none counts unless its image passes the checks.
"""

import contextlib
import dataclasses
import functools
import math
import shlex
import time
from collections.abc import Sequence

from compiler_rl.binary.elf import Elf
from compiler_rl.builds import corpora, library_code, plain_flags
from compiler_rl.builds.breakage import Original
from compiler_rl.builds.plain_flags import CXX, FOLD, LTO, Build, C, Change, Step
from compiler_rl.builds.rebuild import Rebuilder
from compiler_rl.builds.target import Target
from compiler_rl.corpus import module_cache
from compiler_rl.corpus.corpus import Corpus, Module
from compiler_rl.errors import InputError, ToolError
from compiler_rl.llvm import cc1, lld, process
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.reports import table
from compiler_rl.storage import files, scratch

_FILE_NAME = "advice.json"  # In the corpus, so that a second run measures nothing.
_VERSION = 3


@dataclasses.dataclass(frozen=True)
class Advice:
    """Either flags to add, or only a `caution`."""

    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()  # For the program that the build links with.
    saved: int = 0  # Bytes of flash, on top of the advice before it.
    caution: str = ""
    gives_up: str = ""
    language: str | None = None  # If `compile_flags` are only for its sources.


def missing_flags(
    corpus: Corpus, toolchain: Toolchain, workers: int, target: Target, seconds: float = math.inf
) -> list[Advice]:
    """Each is measured on top of those before it. `corpus` is `target`'s, from `corpora`.

    After about `seconds`, only the essential flags are still measured.
    """
    if target.image.suffix == ".a":  # What most flags save depends on the program that links it.
        return []
    program, _ = corpus.load_program()
    how = target.link.linker, target.links_without_driver, *sorted(_given(target))
    key = module_cache.key(program.content, toolchain.identity, *how)
    with contextlib.suppress(InputError, KeyError, TypeError, ValueError):
        stored = files.read_json(corpus.path / _FILE_NAME)
        is_enough = stored["cut_at"] is None or seconds < 2 * stored["cut_at"]
        if (stored["format_version"], stored["key"]) == (_VERSION, key) and is_enough:
            return [Advice(tuple(a), tuple(b), *rest) for a, b, *rest in stored["advice"]]
    with scratch.directory() as folder:
        rebuilder = Rebuilder(corpus, toolchain, workers, folder)
        survey = _Survey(corpus, toolchain, target, rebuilder)
        found = survey.run(time.monotonic() + seconds)
    value = {
        "format_version": _VERSION,
        "key": key,
        "cut_at": seconds if survey.unmeasured else None,
        "advice": [dataclasses.astuple(each) for each in found],
    }
    files.write_json(corpus.path / _FILE_NAME, value)
    return found


def describe(name: str, found: Sequence[Advice]) -> str:
    """What to print about the program `name`."""
    saving, lines = [each for each in found if each.saved], list[str]()
    if saving:
        rows = [
            {
                f"plain flags that {name} lacks": _words(each.compile_flags, each.link_flags),
                "bytes saved": f"{each.saved:,}",
            }
            for each in saving
        ]
        notes = ["they give up", *(each.gives_up or "nothing" for each in saving)]
        lines += map("{}  {}".format, table.format_rows(rows).splitlines(), notes)
        lines.append(
            "They are not counted in what follows. Add those you want, and run this again:"
        )
        pasted = {
            "CFLAGS": [f for each in saving if each.language != CXX for f in each.compile_flags],
            "CXXFLAGS": [f for each in saving for f in each.compile_flags],
            "LDFLAGS": [f for each in saving for f in each.link_flags],
        }
        lines += (
            f"  {key} += {shlex.join(dict.fromkeys(own))}" for key, own in pasted.items() if own
        )
    return "\n".join([*lines, *(each.caution for each in found if each.caution)])


def closing(missing: int, found: Sequence[Advice]) -> str:
    """A sentence on the first of the flags that together save `missing` bytes."""
    saved, words = 0, []
    for each in (one for one in found if one.saved):
        saved += each.saved
        words += [*each.compile_flags, *each.link_flags]
        if saved >= missing:
            return f"These plain flags save {saved:,} bytes, which should do: {_words(words, ())}"
    if not saved:
        return "No plain flag is left to add, but more --minutes may find more."
    return f"All the plain flags above save only {saved:,} bytes, but more --minutes may find more."


class _Survey:
    def __init__(
        self, corpus: Corpus, toolchain: Toolchain, target: Target, rebuilder: Rebuilder
    ) -> None:
        self._toolchain, self._target, self._rebuilder = toolchain, target, rebuilder
        program, _ = corpus.load_program()
        assert program.link
        modules, sources = {each.name: each for each in program.sources}, corpora.origin(corpus)
        self._own_words = len(program.link.arguments)
        image = rebuilder.image(modules, ())
        self._original = Original(toolchain, image, target.link)
        languages = {name: C if sources.sources[name].endswith(".c") else CXX for name in modules}
        self._build = Build(
            modules,
            languages,
            program.link.arguments,
            Elf(image),
            _given(target),
            _may_use_lld(target),
        )
        self._taken: list[Change] = []
        self.unmeasured: list[Change] = []

    def run(self, deadline: float) -> list[Advice]:
        found, longest = [], {False: 0.0, True: 0.0}
        for step in plain_flags.STEPS:
            if not (change := step(self._build)):
                continue
            start, compiles = time.monotonic(), bool(change.compile_flags)
            if step not in plain_flags.ESSENTIAL and start + longest[compiles] > deadline:
                self.unmeasured.append(change)
            elif advice := self._measure(step, change):
                found.append(advice)
            longest[compiles] = max(longest[compiles], time.monotonic() - start)
        if time.monotonic() < deadline:
            link = functools.partial(self._rebuilder.link, self._build.modules)
            spent = library_code.find(
                self._build.image, self._added(self._build), link, self._toolchain
            )
            found += (Advice(caution=each) for each in spent)
        if self.unmeasured:
            words = ", ".join(_words(e.compile_flags, self._link_flags(e)) for e in self.unmeasured)
            found.append(Advice(caution=f"With more --minutes, these are measured too: {words}."))
        return found

    def _measure(self, step: Step, change: Change) -> Advice | None:
        try:
            tried = self._applied(change)
            image = self._rebuilder.image(tried.modules, self._added(tried))
        except ToolError as error:
            if error.is_from_full_disk:
                raise
            return None
        tried = tried._replace(image=Elf(image))
        if (saved := self._build.image.sizes().flash - tried.image.sizes().flash) <= 0:
            return None
        is_lto, link_flags = LTO in change.compile_flags, self._link_flags(change)
        objects = self._rebuilder.objects((self._build if is_lto else tried).modules)
        # Only the linker's collector loses code that is needed. Otherwise it was inlined.
        is_collected = step is plain_flags.garbage_collection
        lost = self._original.lost_sections(image, objects, code=is_collected)
        reason = _remedy(lost, is_lto) if lost else self._original.fault(image)
        if reason := reason or change.objection(tried.image, lambda: self._disassembly(image)):
            words = _words(change.compile_flags, link_flags)
            return Advice(caution=f"Not advised: {words}, as {reason}.")
        if step is plain_flags.smallest_level:
            caution = f"-Oz in place of your -Os would save {saved:,} bytes, but may run slower."
            return Advice(caution=caution)
        self._build = tried._replace(given=tried.given.union(change.compile_flags))
        self._taken.append(change)
        return Advice(change.compile_flags, link_flags, saved, "", change.gives_up, change.language)

    def _applied(self, change: Change) -> Build:
        build = self._build
        modules, link = dict(build.modules), (*build.link, *change.linker_flags)
        if change.sources:
            for language in (C, CXX):
                own = {n: modules[n] for n in change.sources if build.languages[n] == language}
                meant = (e for e in (*self._taken, change) if e.language in (None, language))
                flags = [flag for each in meant for flag in each.compile_flags]
                modules |= self._rebuilder.from_source(own, self._target, flags)
        elif LTO in change.compile_flags:
            cpu = cc1.value_of(next(iter(modules.values())).arguments, "-target-cpu")
            if cpu and not self._target.links_without_driver:
                link = (*link, f"-plugin-opt=mcpu={cpu}")  # As the driver does.
            modules = {name: _for_lto(each) for name, each in modules.items()}
        else:
            modules = {n: _with_flags(each, change.compile_flags) for n, each in modules.items()}
        return build._replace(modules=modules, link=link)

    def _added(self, build: Build) -> tuple[str, ...]:
        return build.link[self._own_words :]

    def _link_flags(self, change: Change) -> tuple[str, ...]:
        if self._target.links_without_driver:
            return change.linker_flags
        is_lto = LTO in change.compile_flags
        flags = (LTO,) if is_lto else tuple(f"-Wl,{flag}" for flag in change.linker_flags)
        needs_lld = is_lto or not {FOLD, "--relax-gp", "-O2"}.isdisjoint(change.linker_flags)
        is_lld = lld.is_lld(self._target.link.linker)
        return ("-fuse-ld=lld", *flags) if needs_lld and not is_lld else flags

    def _disassembly(self, image: bytes) -> str:
        command = [str(self._toolchain.tool("llvm-objdump")), "--disassemble", "-"]
        return process.run(command, timeout=600, stdin=image).stdout


def _remedy(lost: Sequence[str], is_lto: bool) -> str:
    keeps = " ".join(f"KEEP(*({name}))" for name in lost)
    fix = f"write {keeps} in the linker script"
    if is_lto:
        fix = "give its variables __attribute__((used))"
    return f"the image would lose {', '.join(lost)}. To keep that, {fix}, and run this again"


def _given(target: Target) -> frozenset[str]:
    """The flags of the build's commands for the driver, with `-D NAME` as one word."""
    commands = ("\0".join(each.words) for each in target.invocations if not each.is_linker)
    joined = (each.replace("\0-D\0", "\0-D").replace("\0-U\0", "\0-U") for each in commands)
    return frozenset(word for each in joined for word in each.split("\0") if word.startswith("-"))


def _may_use_lld(target: Target) -> bool:
    """Flags are measured with lld, so none that needs it is advised against the user's linker."""
    has_chosen = target.links_without_driver or any(
        word.startswith(("-fuse-ld=", "--ld-path=")) for word in target.invocations[-1].words
    )
    return (lld.is_lld(target.link.linker) or not has_chosen) and not target.is_from_gcc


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
