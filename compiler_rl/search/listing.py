"""From all the decisions of a build to the few that have to be stored."""

import collections
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from compiler_rl.advisors.records import Stream
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy.decisions import ANY_SOURCE, Call, Premise

_Pair = tuple[str, str]  # (caller, callee)


class Listing(NamedTuple):
    """The decisions of one module."""

    source: str
    answers: dict[_Pair, str]  # A digit for each call in turn.
    departures: dict[_Pair, set[int]]  # The calls that would be decided otherwise if not listed.
    premises: Mapping[str, Premise] = {}  # By callee.


class Merged(NamedTuple):
    calls: dict[Call, str]
    modules: dict[tuple[str, str], int]
    premises: dict[tuple[str, str], Premise]
    is_exact: bool  # If not, two modules of one name were decided differently, and the first won.


def of(stream: Stream) -> Listing:
    """`stream` must have been recorded with `Inliner.explain`."""
    listing = Listing(stream.source, {}, {}, stream.premises)
    for step in stream.decisions:
        if step.callee and not (step.unnamed or step.protected):
            pair = sys.intern(source_name(step.caller)), sys.intern(source_name(step.callee))
            earlier = listing.answers.get(pair, "")
            listing.answers[pair] = earlier + "01"[step.answer]
            if step.answer != step.default:
                listing.departures.setdefault(pair, set()).add(len(earlier))
    return listing


def merge(listings: Sequence[tuple[str, Listing]]) -> Merged:
    """Each listing comes with its stage. Calls that all modules decide alike get one line."""
    by_pair = collections.defaultdict[tuple[str, _Pair], list[Listing]](list)
    for stage, listing in listings:
        for pair in listing.answers:
            by_pair[_kind(stage), pair].append(listing)
    calls, is_exact = dict[Call, str](), True
    for (stage, pair), holders in by_pair.items():
        groups = collections.defaultdict[str, list[Listing]](list)
        agree = len({each.answers[pair] for each in holders}) == 1
        for each in holders:
            groups[ANY_SOURCE if agree else each.source].append(each)
        for source, group in groups.items():
            if departures := set[int]().union(*(each.departures.get(pair, ()) for each in group)):
                answers = group[0].answers[pair]
                digits = (each if at in departures else "-" for at, each in enumerate(answers))
                calls[Call(stage, source, *pair)] = "".join(digits).rstrip("-") or "-"
                is_exact &= all(each.answers[pair] == answers for each in group)
    return Merged(calls, taken(calls, listings), premises(calls, listings), is_exact)


def premises(
    calls: Mapping[Call, str], listings: Sequence[tuple[str, Listing]]
) -> dict[tuple[str, str], Premise]:
    """By stage, the most that any module had of each callee which `calls` decide about."""
    wanted = {(call.stage, call.callee) for call in calls}
    found: dict[tuple[str, str], Premise] = {}
    for stage, listing in listings:
        for callee, premise in listing.premises.items():
            if (key := (_kind(stage), callee)) in wanted:
                found[key] = tuple(map(max, premise, found.get(key, premise)))
    return found


def taken(
    calls: dict[Call, str], listings: Sequence[tuple[str, Listing]]
) -> dict[tuple[str, str], int]:
    """By stage and source, how many of the answers in `calls` the module takes."""
    modules: dict[tuple[str, str], int] = {}
    for stage, listing in listings:
        count = 0
        for pair, answers in listing.answers.items():
            rows = (calls.get(Call(_kind(stage), at, *pair)) for at in (listing.source, ANY_SOURCE))
            count += len(next(filter(None, rows), "")[: len(answers)].replace("-", ""))
        modules[stage, listing.source] = min(count, modules.get((stage, listing.source), count))
    return modules


def _kind(stage: str) -> str:
    return stage.partition(":")[0]
