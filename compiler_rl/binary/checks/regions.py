"""Code runs from the memory that the link put it in.

A routine that erases flash, say, must stay in RAM, and must call nothing in flash meanwhile.
"""

import collections
import re
from collections.abc import Callable, Iterable

from compiler_rl.binary.checks.image import Faults, Function, Image, functions
from compiler_rl.binary.elf import Elf, Section

NAME = "each function's memory region"

# What linkers keep beside the main section of code, without a script's asking.
_COMPANION = re.compile(r"\.(init|fini|text\.(hot|unlikely|startup|exit|split|unknown))")
_OUTLINED = re.compile(r"OUTLINED_FUNCTION_\w+")
_VENEER = re.compile(r"__\w+?Thunk_.*|__.+_veneer")


def placed(file: Elf) -> set[str]:
    """The source names of the functions that are outside the ordinary sections of code."""
    every = functions(file)
    ordinary = _ordinary_sections(file, every)
    return {n for each in every if each.section.name not in ordinary for n in _own_names(each)}


def faults(plain: Image, tuned: Image) -> Faults:
    ordinary = _ordinary_sections(plain.file, plain.functions)

    def is_placed(function: Function) -> bool:
        return function.section.name not in ordinary

    for after in tuned.functions:
        for name in _own_names(after):
            before = plain.named.get(name, [])
            moved = all(each.section.name != after.section.name for each in before)
            # A static namesake, which the plain build has inlined everywhere, may be new.
            moved &= any(
                len(_counterparts(e, tuned)) < len(_counterparts(e, plain)) for e in before
            )
            if before and moved and any(map(is_placed, [after, *before])):
                yield f"{name} moved from {before[0].section.name} to {after.section.name}", [name]
    special = [each for each in plain.functions if is_placed(each) and _own_names(each)]
    if special:
        callers = collections.defaultdict[Function, list[Function]](list)
        for caller in plain.functions:
            for callee in plain.body(caller).callees:
                callers[callee].append(caller)
        for function in special:
            yield from _lost_calls(plain, function, callers, tuned)
            yield from _new_exits(plain, function, tuned)


def _ordinary_sections(file: Elf, every: list[Function]) -> set[str]:
    counts = collections.Counter(each.section for each in every)
    with_main = {each.section for each in every if "main" in each.names}

    def is_copied(section: Section) -> bool:
        return file.load_address(section) != section.address

    def signs(section: Section) -> tuple[int, bool]:
        """Any one of these can mislead, as a script may name and place its sections at will."""
        is_text = section.name.lstrip(".") == "text"
        is_fullest = counts[section] == max(counts.values())
        return is_text + is_fullest + (section in with_main) + (not is_copied(section)), is_text

    if not counts:
        return set()
    main = max(counts, key=signs)
    alike = (each for each in counts if is_copied(each) == is_copied(main))
    return {main.name, *(each.name for each in alike if _COMPANION.fullmatch(each.name))}


def _lost_calls(
    plain: Image, before: Function, callers: dict[Function, list[Function]], tuned: Image
) -> Faults:
    """Code elsewhere that called the function must still do so, and not hold a copy of it."""
    name, section = before.names[0], before.section.name
    kept = _counterparts(before, tuned)
    if not kept and not callers[before]:
        yield f"{name} is no longer in {section}", before.names

    def is_gone(function: Function) -> bool:
        """Or may be, as static namesakes cannot be told apart."""
        names = _own_names(function)
        return not names or any(len(tuned.named.get(n, ())) < len(plain.named[n]) for n in names)

    # A caller that is gone was inlined into its own callers.
    outside = [each for each in callers[before] if each.section != before.section]
    for host in _reached(outside, lambda each: callers[each] if is_gone(each) else ()):
        if host.section != before.section and not is_gone(host):
            hosts = [each for n in _own_names(host) for each in tuned.named[n]]
            if _reached(hosts, lambda each: tuned.body(each).callees).keys().isdisjoint(kept):
                message = f"{host.names[0]} no longer calls {name}, which must run from {section}"
                yield message, [*before.names, *host.names]


def _new_exits(plain: Image, before: Function, tuned: Image) -> Faults:
    def labels(function: Function) -> set[str]:
        return {_OUTLINED.sub("an outlined function", name) for name in function.names}

    namesakes = _counterparts(before, plain)

    def further(function: Function) -> list[Function]:
        """What an outlined part calls, the function itself may call."""
        return plain.body(function).callees if _OUTLINED.fullmatch(function.names[0]) else []

    outside = _reached((callee for _, callee in _exits(plain, namesakes)), further)
    allowed = {label for callee in outside for label in labels(callee)}
    for caller, callee in _exits(tuned, _counterparts(before, tuned)):
        if not labels(callee) & allowed:
            message = (
                f"{before.names[0]} in {before.section.name} now calls {min(labels(callee))} "
                f"in {callee.section.name}"
            )
            yield message, [*before.names, *_own_names(caller), *_own_names(callee)]


def _exits(image: Image, starts: list[Function]) -> list[tuple[Function, Function]]:
    """The calls by which control first leaves the section of `starts`."""

    def inside(function: Function) -> list[Function]:
        return [each for each in image.body(function).callees if each.section == function.section]

    return [
        (caller, callee)
        for caller in _reached(starts, inside)
        for callee in image.body(caller).callees
        if callee.section != caller.section
    ]


def _reached(
    starts: Iterable[Function], following: Callable[[Function], Iterable[Function]]
) -> dict[Function, None]:
    found: dict[Function, None] = {}
    pending = list(starts)
    while pending:
        if (function := pending.pop()) not in found:
            found[function] = None
            pending += following(function)
    return found


def _counterparts(before: Function, image: Image) -> list[Function]:
    same = (each for name in _own_names(before) for each in image.named.get(name, ()))
    return [each for each in dict.fromkeys(same) if each.section.name == before.section.name]


def _own_names(function: Function) -> list[str]:
    """Those that the source gave it. A made-up name means something else in another build."""
    names = dict.fromkeys(function.names)
    return [name for name in names if not (_OUTLINED.fullmatch(name) or _VENEER.fullmatch(name))]
