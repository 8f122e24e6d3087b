"""The whole-build options in options.toml, and which of them a program can try."""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.advisors.channel import guard
from compiler_rl.binary import elf
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, options, process
from compiler_rl.llvm.link import Link
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search.build import Build

_TABLE = Path(__file__).with_name("options.toml")
_USUAL_SECTIONS = frozenset(
    {".init", ".fini", ".text", ".text.hot", ".text.unlikely", ".text.startup", ".text.exit"}
)


@dataclasses.dataclass(frozen=True)
class Candidate:
    option: Option
    expected: float  # The per cent that it saved on the train programs for this target.
    likely: bool  # Whether it nearly always did.
    changes_calls: bool
    needs_lto: bool


def for_target(triple: str) -> list[Candidate]:
    """Those worth a try, the most promising first."""

    def matches(prefixes: Sequence[str]) -> bool:
        return re.sub("^arm(?!64)", "thumb", triple).startswith(tuple(prefixes))

    def expected(by_target: Mapping[str, float]) -> float:
        own = [value for target, value in by_target.items() if matches([target])]
        known = own or list(by_target.values()) or [0.0]
        return sum(known) / len(known)

    found = [
        Candidate(
            Option(
                each["name"], each["stage"], tuple(each["flags"]), tuple(each.get("unless", ()))
            ),
            expected(each.get("expected", {})),
            matches(each.get("likely", ())),
            each.get("calls", each["stage"] == options.OPTIMISER),
            each.get("lto", False),
        )
        for each in tomllib.loads(_TABLE.read_text("utf-8"))["candidate"]
        if matches(each.get("targets", [""]))
    ]
    return sorted(found, key=lambda each: -each.expected)


def usable(
    modules: Sequence[Module], links: Sequence[Link], toolchain: Toolchain
) -> list[Candidate]:
    """Those that this LLVM has, and that the program's own flags leave open."""
    commands = {each.arguments for each in modules} | {each.arguments for each in links}
    link_words = [word for link in links for word in link.arguments]
    words = list({word for command in commands for word in command})
    candidates, users, missing = [], [], []
    for each in for_target(cc1.value_of(modules[0].arguments, "-triple") or ""):
        is_linkers = each.option.stage == options.LINKER
        if (is_linkers and not any(link.is_users for link in links)) or (
            each.needs_lto and not any(link.lto for link in links)
        ):
            continue
        # A compile's -O2 is not lld's.
        own = link_words if is_linkers else words
        if each.option.is_set_by(own) or any(word.startswith(each.option.unless) for word in words):
            users.append(each.option.name)
        elif not exists(each.option, toolchain):
            missing.append(each.option.name)
        else:
            candidates.append(each)
    if users:
        progress.say(f"Skipping options that the build sets itself: {', '.join(users)}.")
    if missing:
        progress.say(f"Skipping options that this LLVM lacks: {', '.join(missing)}.")
    return candidates


def protected(plain: Build, exclude: Sequence[str]) -> set[str]:
    """The functions that have a section of their own, or that the user has excluded."""
    symbols = {symbol for symbol, _ in _in_own_sections(plain)}
    for target in plain.targets if exclude else ():
        demangler = functools.partial(target.toolchain.tool, "llvm-cxxfilt")
        symbols |= guard.matching(target.image.file.function_names(), exclude, demangler)
    return set(map(source_name, symbols))


def _in_own_sections(build: Build) -> list[tuple[str, str]]:
    """Functions, each with the name of its section."""
    return [
        (symbol.name, section)
        for file in (target.image.file for target in build.targets)
        for symbol in file.symbols
        if symbol.type == elf.FUNC and symbol.section
        if (section := file.sections[symbol.section].name) not in _USUAL_SECTIONS
    ]


def guarded(
    candidates: Sequence[Candidate], plain: Build, exclude: Sequence[str]
) -> list[Candidate]:
    """Of `candidates`, those that cannot move code between the sections of the `plain` build."""
    own = {section for _, section in _in_own_sections(plain)}
    if not (own or exclude):
        return list(candidates)
    if skipped := [each.option.name for each in candidates if each.changes_calls]:
        cause = f"the program has code in {min(own)}" if own else "some functions are excluded"
        progress.say(f"Skipping options that change calls, as {cause}: {', '.join(skipped)}.")
    return [each for each in candidates if not each.changes_calls]


def exists(option: Option, toolchain: Toolchain) -> bool:
    if option.stage == options.LINKER:
        command = [str(toolchain.tool("ld.lld")), *option.flags, "--version"]
    else:
        command = [str(toolchain.clang), "-cc1", *options.mllvm(*option.flags), "-fsyntax-only"]
    try:
        process.run(command, timeout=60)
    except ToolError:
        return False
    return True
