"""The whole-build options in options.toml, and which of them a program can try."""

import dataclasses
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, options, process
from compiler_rl.llvm.link import Link
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.problems.size.image import Image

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


def usable(modules: Sequence[Module], link: Link | None, toolchain: Toolchain) -> list[Candidate]:
    """Those that this LLVM has, and that the program's own flags leave open."""
    commands = {*(each.arguments for each in modules), link.arguments if link else ()}
    words = list({word for command in commands for word in command})
    candidates, users, missing = [], [], []
    for each in for_target(cc1.value_of(modules[0].arguments, "-triple") or ""):
        is_linkers = each.option.stage == options.LINKER
        if (is_linkers and not (link and link.is_users)) or (
            each.needs_lto and not (link and link.lto)
        ):
            continue
        # A compile's -O2 is not lld's.
        own = link.arguments if link and is_linkers else words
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


def guarded(
    candidates: Sequence[Candidate], image: Image, exclude: Sequence[str]
) -> list[Candidate]:
    """Of `candidates`, those that cannot move code between the sections of the plain `image`."""
    file = image.file
    own = {file.sections[each.section].name for each in file.functions().values()} - _USUAL_SECTIONS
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
