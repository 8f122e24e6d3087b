"""Marks on the channel, where they are added to the finished objects.

The heuristic's answer is not known there. It is taken from a call's cost where that leaves no
doubt, and every other call counts as a departure.
"""

import hashlib
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors.channel.protection import Protection
from compiler_rl.advisors.marks import Departure, Mark
from compiler_rl.llvm import remarks
from compiler_rl.storage import cache, files

COST = "cost_estimate"
# With these, a run cannot be given a file for remarks of ours, or leaves some out of it.
_OWNS_REMARKS = re.compile(
    r"optimization-record|opt-record|hotness-threshold|embed-bitcode|clang-cl|mode=cl|^-cc1$"
)
_MOVES_THRESHOLD = re.compile(r"inline.*threshold|-fprofile-.*use|-fauto-profile")
# Above the heuristic's thresholds with all their bonuses, at -Oz and at -Os.
_HOPELESS_AT_OZ, _HOPELESS = 10, 1000
_ELF, _BITCODE = b"\x7fELF", b"BC\xc0\xde"
# Opens a block that LLVM has no use for, and skips.
_UNKNOWN_BLOCK = 1 | 100 << 2 | 2 << 10


class Site(NamedTuple):
    caller: str
    callee: str
    inlined: bool
    cost: int


class _UnknownError(Exception):
    """The departures of an object are not in the cache."""


def can_use_remarks(command: Sequence[str]) -> bool:
    return not any(map(_OWNS_REMARKS.search, command))


def remark_flags(path: str) -> list[str]:
    """For clang's driver."""
    flags = remarks.record_flags(Path(path), remarks.DECISIONS)
    return [word for flag in flags for word in ("-Xclang", flag)]


def sites_in(path: Path) -> Iterator[Site]:
    costs = re.findall(rb"\n  - %s: +'?(-?\d+)" % COST.encode(), path.read_bytes())
    for site, cost in zip(remarks.call_sites(path), costs, strict=False):
        yield Site(*site, int(cost))


def departures(
    sites: Iterable[Site], protection: Protection, command: Sequence[str]
) -> list[Departure]:
    """The plugin's Departures.cpp has the same rule."""
    knows_threshold = not any(map(_MOVES_THRESHOLD.search, command))
    found, touched = set(), set[str]()
    for caller, callee, inlined, cost in sites:
        if protection.covers(caller, callee) or caller in protection.left_alone:
            touched |= {caller} if inlined and callee in touched else set()
            continue
        hopeless = _HOPELESS_AT_OZ if caller in protection.for_least_size else _HOPELESS
        agrees = knows_threshold and (cost <= 0 if inlined else cost >= hopeless)
        if not agrees or callee in touched or (inlined and caller in touched):
            found.add(Departure(caller, callee, inlined))
            touched.add(caller)
    return sorted(found)


def add(path: Path, policy: str, source: str, made: Sequence[Departure] | None, rules: str) -> bool:
    """Marks the object at `path`. Is false if `made` is None and no earlier compile can tell it.

    A compiler cache holds objects without marks. So their departures are kept in our cache, by
    their content and the `rules` that they were compiled under.
    """
    data = path.read_bytes() if path.is_file() else b""
    if not data.startswith((_ELF, _BITCODE)):
        return True

    def given() -> Sequence[Departure]:
        if made is None:
            raise _UnknownError
        return made

    try:
        kept = cache.cached(("departures", policy, rules, hashlib.sha256(data).digest()), given)
    except _UnknownError:
        return False
    line = Mark(policy, source, kept if made is None else made).encode()
    if data.startswith(_BITCODE):
        line += bytes(-len(line) % 4)
        line = struct.pack("<II", _UNKNOWN_BLOCK, len(line) // 4) + line
    files.write_bytes(path, data + line, durable=False)
    return True
