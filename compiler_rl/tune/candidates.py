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

_TABLE = Path(__file__).with_name("options.toml")


@dataclasses.dataclass(frozen=True)
class Candidate:
    option: Option
    expected: float  # The per cent that it saved on the train programs for this target.
    likely: bool  # Whether it nearly always did.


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
        if each.option.stage == options.LINKER and not (link and link.is_users):
            continue
        if each.option.is_set_by(words):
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
