"""The whole-build options in options.toml, and which of them a program can try."""

import dataclasses
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from compiler_rl import progress
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, options, process
from compiler_rl.llvm.link import Link
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search.lever import Context

_TABLE = Path(__file__).with_name("options.toml")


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


def usable(context: Context) -> list[Candidate]:
    """Those that this LLVM has, that the program's flags leave open, and that are safe for it."""
    builder = context.builder
    modules = list(filter(builder.is_advised, builder.modules.values()))
    links = [corpus.link for corpus in builder.corpora if corpus.link]
    found = _open(modules, links, builder.toolchain) if modules else []
    if not context.settings.linker_options:
        found = [each for each in found if each.option.stage != options.LINKER]
    if builder.links_speed_code:
        cause = "apply to a whole LTO link, as this one has code that is built for speed"
        found = _without(found, cause, lambda e: e.option.stage != options.LINKER or e.needs_lto)
    if names := (*builder.protection.placed, *builder.protection.guarded):
        cause = f"change calls, as {names[0]} must keep its own"
        return _without(found, cause, lambda each: each.changes_calls)
    if callee := builder.protected_callee:
        cause = f"change what the heuristic inlines, as the calls of {callee} must stay as they are"
        return _without(found, cause, lambda each: each.option.stage == options.OPTIMISER)
    return found


def _without(
    candidates: Sequence[Candidate], cause: str, is_unsafe: Callable[[Candidate], bool]
) -> list[Candidate]:
    if skipped := [each.option.name for each in candidates if is_unsafe(each)]:
        progress.say(f"Skipping options that {cause}: {', '.join(skipped)}.")
    return [each for each in candidates if not is_unsafe(each)]


def _open(
    modules: Sequence[Module], links: Sequence[Link], toolchain: Toolchain
) -> list[Candidate]:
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
