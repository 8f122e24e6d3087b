"""The whole-build options in options.toml, and which of them a program can try."""

import dataclasses
import functools
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from compiler_rl import progress
from compiler_rl.corpus.corpus import Module
from compiler_rl.errors import ToolError
from compiler_rl.llvm import cc1, options, process
from compiler_rl.llvm.link import Link
from compiler_rl.llvm.options import Option
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search.lever import Context
from compiler_rl.search.levers import targets

_TABLE = Path(__file__).with_name("options.toml")


@dataclasses.dataclass(frozen=True)
class Candidate:
    option: Option
    expected: float  # The per cent that it saved on the train programs for this target.
    likely: bool  # Whether it nearly always did.
    changes_calls: bool
    needs_lto: bool
    undo: tuple[str, ...]  # The steps of a recipe that undo it for one function.
    # An option with a range is a candidate for each of its values.
    is_first: bool = True
    neighbours: tuple[Option, ...] = ()


def for_target(triple: str) -> list[Candidate]:
    """Those worth a try, the most promising first."""
    rows = (each for each in _rows(_TABLE) if targets.matches(triple, each.get("targets", [""])))
    found = [
        Candidate(
            option,
            targets.expected(triple, row.get("expected"), 0.0),
            value == row.get("first") and targets.matches(triple, row.get("likely", ())),
            row.get("calls", row["stage"] == options.OPTIMISER),
            row.get("lto", False),
            tuple(row.get("undo", ())),
            value == row.get("first"),
            (*ladder[max(index - 1, 0) : index], *ladder[index + 1 : index + 2]),
        )
        for row in rows
        for ladder in [_options(row)]
        for index, (option, value) in enumerate(zip(ladder, _values(row), strict=True))
    ]
    return sorted(found, key=lambda each: -each.expected)


def undoing(chosen: Sequence[Option]) -> tuple[str, ...]:
    """The steps of a recipe that undo `chosen` for one function, as far as steps can."""
    rows = (row for row in _rows(_TABLE) if not set(chosen).isdisjoint(_options(row)))
    return tuple(step for row in rows for step in row.get("undo", ()))


def quickened(chosen: Sequence[Option]) -> tuple[Option, ...]:
    """`chosen` for the experiments of other levers, without the flags that make a build slow."""
    slow = {flag for row in _rows(_TABLE) for flag in row.get("slow", ())}
    return tuple(e._replace(flags=tuple(f for f in e.flags if f not in slow)) for e in chosen)


@functools.cache
def _rows(table: Path) -> list[dict[str, Any]]:
    return list(tomllib.loads(table.read_text("utf-8"))["candidate"])


def _values(row: Mapping[str, Any]) -> Sequence[int | None]:
    return list(row.get("values", [None]))


def _options(row: Mapping[str, Any]) -> list[Option]:
    return [
        Option(
            row["name"] if value is None else f"{row['name']}={value}",
            row["stage"],
            tuple(flag.format(value) for flag in row["flags"]),
            tuple(row.get("unless", ())),
        )
        for value in _values(row)
    ]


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
    if names := builder.protection.placed:
        cause = f"cannot be undone for {names[0]}, whose code must stay as it is"
        return _without(found, cause, lambda each: not (each.undo and builder.can_exempt))
    if names := builder.protection.guarded:
        cause = f"change calls, as {names[0]} must keep its own"
        return _without(found, cause, lambda each: each.changes_calls)
    if callee := builder.protected_callee:
        cause = f"change what the heuristic inlines, as the calls of {callee} must stay as they are"
        return _without(found, cause, lambda each: each.option.stage == options.OPTIMISER)
    return found


def _without(
    candidates: Sequence[Candidate], cause: str, is_unsafe: Callable[[Candidate], bool]
) -> list[Candidate]:
    if skipped := _names(filter(is_unsafe, candidates)):
        progress.say(f"Skipping options that {cause}: {skipped}.")
    return [each for each in candidates if not is_unsafe(each)]


def _names(candidates: Iterable[Candidate]) -> str:
    return ", ".join(dict.fromkeys(each.option.name.partition("=")[0] for each in candidates))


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
            users.append(each)
        elif not exists(each.option, toolchain):
            missing.append(each)
        else:
            candidates.append(each)
    if users:
        progress.say(f"Skipping options that the build sets itself: {_names(users)}.")
    if missing:
        progress.say(f"Skipping options that this LLVM lacks: {_names(missing)}.")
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
