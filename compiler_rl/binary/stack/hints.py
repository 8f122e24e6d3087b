"""What the user knows: where a program's indirect calls lead, and how deep it recurses.

calls CALLER TARGET...      # Every indirect call in CALLER leads to one of these.
recursion FUNCTION DEPTH    # At most DEPTH calls of FUNCTION are active at once.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.binary.stack.frames import Cause, Frame
from compiler_rl.errors import InputError
from compiler_rl.storage import files

Finder = Callable[[str], Collection[int]]  # From a pattern to the functions that it matches.


class Hints(NamedTuple):
    calls: Mapping[str, Sequence[str]] = {}
    recursions: Mapping[str, int] = {}

    @property
    def patterns(self) -> list[str]:
        return [*self.calls, *self.recursions, *(t for each in self.calls.values() for t in each)]


def read(path: Path) -> Hints:
    calls, recursions = dict[str, list[str]](), dict[str, int]()
    for number, line in enumerate(files.read_text(path).splitlines(), 1):
        match line.partition("#")[0].replace(",", " ").split():
            case []:
                pass
            case ["calls", caller, *targets] if targets:
                calls.setdefault(caller, []).extend(targets)
            case ["recursion", name, depth] if depth.isdecimal() and int(depth):
                recursions[name] = max(int(depth), recursions.get(name, 0))
            case _:
                raise InputError(
                    f"{path}, line {number}, is neither `calls CALLER TARGET...` nor `recursion "
                    "FUNCTION DEPTH` with a depth of at least 1."
                )
    return Hints(calls, recursions)


def with_targets(
    frames: Mapping[int, Frame], hints: Hints, find: Finder, fragments: Collection[int]
) -> dict[int, Frame]:
    """`frames`, with direct calls in place of the indirect ones that `hints` speak of."""
    targets: dict[int, set[int]] = {}
    for pattern, names in hints.calls.items():
        for caller in find(pattern):
            targets.setdefault(caller, set()).update(*map(find, names))
    found = dict(frames)
    parts: dict[int | Cause, Frame] = {each: frames[each] for each in fragments}
    for caller, callees in targets.items():
        old = frames[caller]
        causes = old.causes - {Cause.INDIRECT_CALL}
        found[caller] = new = dataclasses.replace(old, calls={}, sites=[], causes=causes)
        sites = list(old.sites)
        for callee, depth in sites:
            if callee is Cause.INDIRECT_CALL:
                for each in callees:
                    new.add_call(each, depth)
            elif (part := parts.get(callee)) and Cause.INDIRECT_CALL in part.causes:
                new.peak = max(new.peak, depth + part.peak)  # The call has been outlined.
                sites += [(each, depth + more) for each, more in part.sites]
            else:
                new.add_call(callee, depth)
    return found
