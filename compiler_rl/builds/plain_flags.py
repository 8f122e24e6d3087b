"""The documented flags that make a program smaller: when each is lacking, and what it gives up."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.corpus import Module
from compiler_rl.llvm import cc1

C, CXX = "C", "C++"
FOLD, LTO = "--icf=safe", "-flto"
_SECTIONS = ("-ffunction-sections", "-fdata-sections")
_HIDDEN = "-fvisibility=hidden"
_UNWINDERS = r"__cxa_(re)?throw|_Unwind_(Resume|RaiseException)|__gxx_personality_v0"
_WALKERS = r"_?_?backtrace|_Unwind_Backtrace|unw_step|pthread_(cancel|exit)"


class Build(NamedTuple):
    modules: Mapping[str, Module]
    languages: Mapping[str, str]  # By module.
    link: tuple[str, ...]  # lld's arguments.
    image: Elf
    given: frozenset[str]  # The words of the user's commands for the driver.
    may_use_lld: bool

    def having(self, *prefixes: str) -> list[str]:
        """The modules for which the front end gets such a flag."""
        items = self.modules.items()
        return [name for name, each in items if any(w.startswith(prefixes) for w in each.arguments)]

    def speaks_of(self, *prefixes: str) -> bool:
        return any(word.startswith(prefixes) for word in self.given)

    def in_language(self, language: str) -> list[str]:
        return [name for name in self.modules if self.languages[name] == language]

    def last_of(self, *options: str) -> str | None:
        """Of these options of the linker, named without dashes."""
        names = (word.lstrip("-") for word in reversed(self.link) if word.startswith("-"))
        return next((name for name in names if name in options), None)

    @property
    def is_riscv(self) -> bool:
        triples = (cc1.value_of(each.arguments, "-triple") for each in self.modules.values())
        return any((each or "").startswith("riscv") for each in triples)


class Change(NamedTuple):
    compile_flags: tuple[str, ...] = ()
    linker_flags: tuple[str, ...] = ()  # As lld takes them.
    gives_up: str = ""
    # The modules that must be compiled from source. If none, the flags apply to their bitcode.
    sources: Sequence[str] = ()
    language: str | None = None  # If the flags are only for its sources.
    # Why it would break the program, given the new image and a function that disassembles that.
    objection: Callable[[Elf, Callable[[], str]], str | None] = lambda image, code: None


def garbage_collection(build: Build) -> Change | None:
    chosen = build.last_of("gc-sections", "no-gc-sections")
    flags = _lacking(build, _SECTIONS), () if chosen else ("--gc-sections",)
    return Change(*flags) if any(flags) and chosen != "no-gc-sections" else None


def folding(build: Build) -> Change | None:
    if not build.may_use_lld or build.last_of("icf=all", "icf=safe", "icf=none"):
        return None
    # lld folds sections, so this needs them even where they alone saved nothing.
    return Change(_lacking(build, _SECTIONS[:1]), (FOLD,), "the names of twins in a debugger")


def lto(build: Build) -> Change | None:
    # Where only some modules have it, the others are usually left out on purpose.
    if build.having("-flto=") or "-fno-lto" in build.given or not build.may_use_lld:
        return None
    return Change((LTO,), gives_up="quick links")


def packed_relocations(build: Build) -> Change | None:
    has_choice = any(re.search("pack-(relative|dyn)-relocs", word) for word in build.link)
    if has_choice or not build.may_use_lld or not build.image.dynamic_relocations():
        return None
    # Start-up code that relocates firmware by itself does not know the packed form.
    if elf.is_bare_metal(build.image):
        return None
    return Change((), ("-zpack-relative-relocs",), "loaders before glibc 2.36 and musl 1.2.4")


def string_tails(build: Build) -> Change | None:
    has_level = any(re.fullmatch(r"-O\d?", word) for word in build.link)
    return None if has_level or not build.may_use_lld else Change((), ("-O2",))


def global_pointer(build: Build) -> Change | None:
    if not (build.is_riscv and build.may_use_lld and _mentions(build.image, r"__global_pointer\$")):
        return None
    if build.last_of("relax-gp", "no-relax-gp") or build.having("-fsanitize=shadow-call-stack"):
        return None

    def objection(image: Elf, code: Callable[[], str]) -> str | None:
        is_set = re.search(r"\b(auipc|lui)\s+gp,", code())
        return None if is_set else "the start-up code does not set gp under `.option norelax`"

    return Change((), ("--relax-gp",), "any other use of the register gp", objection=objection)


def save_restore(build: Build) -> Change | None:
    if not build.is_riscv or build.speaks_of("-msave-restore", "-mno-save-restore"):
        return None
    return Change(("-msave-restore",), (), "a few cycles in each call", list(build.modules))


def unwind_tables(build: Build) -> Change | None:
    """C++ keeps the tables that its exceptions need. C has none left, so nothing may cross it."""
    having = build.having("-funwind-tables=")
    if not having or build.speaks_of("-funwind-tables", "-fasynchronous-unwind-tables"):
        return None

    def objection(image: Elf, code: Callable[[], str]) -> str | None:
        if name := _mentions(image, _WALKERS):
            return f"the program uses {name}, which reads those tables"
        if set(having) - set(build.having("-fexceptions")) and _mentions(image, _UNWINDERS):
            return "an exception may pass through code that is built without exceptions"
        return None

    flags = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    lacking = tuple(each for each in flags if each not in build.given)
    return Change(lacking, (), "backtraces without debug information", having, None, objection)


def assertions(build: Build) -> Change | None:
    if build.speaks_of("-DNDEBUG", "-UNDEBUG") or not _mentions(
        build.image, r"_+(aeabi_)?assert.*"
    ):
        return None
    return Change(("-DNDEBUG",), (), "each assert, with its side effects", list(build.modules))


def hidden_symbols(build: Build) -> Change | None:
    if build.speaks_of("-fvisibility=") or not (sources := build.in_language(CXX)):
        return None
    if build.last_of("shared", "export-dynamic", "E"):
        return None
    return Change((_HIDDEN,), (), "exporting what the source does not mark", sources, CXX)


def virtual_functions(build: Build) -> Change | None:
    flags = ("-fwhole-program-vtables", "-fvirtual-function-elimination")
    sources = build.in_language(CXX)
    if not sources or not set(sources) <= set(build.having("-flto=full")):
        return None
    if not build.may_use_lld or build.speaks_of(flags[1], *(f"-fno-{each[2:]}" for each in flags)):
        return None
    hiding = hidden_symbols(build)
    if not (hiding or _HIDDEN in build.given) or not _mentions(build.image, "_ZTV.*"):
        return None

    def objection(image: Elf, code: Callable[[], str]) -> str | None:
        loads = _mentions(image, "dlopen")
        return "what the program loads with dlopen may use its classes" if loads else None

    lacking = (*([_HIDDEN] if hiding else []), *(each for each in flags if each not in build.given))
    gives_up = "using or deriving from its classes in code that is built apart"
    return Change(lacking, (), gives_up, sources, CXX, objection)


def exceptions(build: Build) -> Change | None:
    sources = build.having("-fcxx-exceptions")
    if not sources or build.speaks_of("-fexceptions", "-fcxx-exceptions"):
        return None
    gives_up = "destructors and handlers when a library throws"
    return Change(("-fno-exceptions",), (), gives_up, sources, CXX)


def type_information(build: Build) -> Change | None:
    sources = sorted(set(build.in_language(CXX)) - set(build.having("-fno-rtti")))
    if not sources or "-frtti" in build.given or not _mentions(build.image, "_ZTI.*"):
        return None

    def objection(image: Elf, code: Callable[[], str]) -> str | None:
        return "a library uses dynamic_cast" if _mentions(image, "__dynamic_cast") else None

    gives_up = "typeid and dynamic_cast on its classes, also in libraries"
    return Change(("-fno-rtti",), (), gives_up, sources, CXX, objection)


def merged_constants(build: Build) -> Change | None:
    if build.speaks_of("-fmerge-all-constants", "-fno-merge-all-constants"):
        return None
    gives_up = "distinct addresses of equal constants"
    return Change(("-fmerge-all-constants",), (), gives_up, list(build.modules))


def smallest_level(build: Build) -> Change | None:
    levels = {name: cc1.optimisation_level(each.arguments) for name, each in build.modules.items()}
    sources = [name for name, level in levels.items() if level == "-Os"]
    return Change(("-Oz",), sources=sources) if sources else None


Step = Callable[[Build], Change | None]
# These usually save most, and are measured however short the time is.
ESSENTIAL: Sequence[Step] = (garbage_collection, folding, lto, smallest_level)
# Those that give up least come first. The level is the user's choice, and is only mentioned.
STEPS: Sequence[Step] = (
    garbage_collection, folding, lto, string_tails, packed_relocations, global_pointer,
    save_restore, unwind_tables, hidden_symbols, virtual_functions, assertions, exceptions,
    type_information, merged_constants, smallest_level,
)  # fmt: skip


def _lacking(build: Build, flags: Sequence[str]) -> tuple[str, ...]:
    """Under LTO, lld gives every function and variable a section anyway."""
    native = [m.arguments for m in build.modules.values() if not cc1.emits_bitcode(m.arguments)]
    allowed = (flag for flag in flags if f"-fno-{flag[2:]}" not in build.given)
    return tuple(flag for flag in allowed if any(flag not in words for words in native))


def _mentions(image: Elf, pattern: str) -> str | None:
    """A symbol that the image defines or imports."""
    names = (each.name for each in (*image.symbols, *image.dynamic_symbols))
    return next(filter(re.compile(pattern).fullmatch, names), None)
