"""What was inlined into one function, who decided that, and what it cost."""

import collections
import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compiler_rl.advisors.records import Decision
from compiler_rl.collect.collector import Collector, Request
from compiler_rl.corpus.corpus import LINK, Corpus
from compiler_rl.errors import Error, InputError
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy.interface import Policy
from compiler_rl.policy.table import NamedPolicy
from compiler_rl.problems.episode import Play
from compiler_rl.problems.inlining import image
from compiler_rl.reports import table

_NAME_WIDTH = 70


class _Build(NamedTuple):
    sizes: dict[str, int]  # The code of each function in the image.
    calls: dict[str, list[tuple[str, Decision]]]  # By caller, each with its stage.

    def inlines(self, stage: str, caller: str, callee: str) -> bool | None:
        """None if this build never met such a call."""
        met = [d for at, d in self.calls.get(caller, ()) if (at, d.callee) == (stage, callee)]
        return any(each.inlined for each in met) if met else None


def describe(name: str, corpus: Corpus, policy: Policy | None, collector: Collector) -> str:
    """`name` is a symbol, or a C++ name with or without its parameters."""
    plain, chosen = (_build(corpus, each, collector) for each in (None, policy))
    callees = (step.callee for steps in chosen.calls.values() for _, step in steps)
    names = demangle({*plain.sizes, *chosen.sizes, *chosen.calls, *callees})
    short = {symbol: _short(text) for symbol, text in names.items()}
    found = [symbol for symbol in names if name in (symbol, names[symbol], short[symbol])]
    if not found:
        close = difflib.get_close_matches(name, set(short.values()))
        advice = f"Did you mean {' or '.join(close)}?" if close else "Give its symbol or C++ name."
        raise InputError(f"{corpus.name} has no function {name}. {advice}")
    parts = []
    for symbol in sorted(found):
        gone = "" if symbol in chosen.sizes else " (it was inlined, folded or dropped)"
        parts.append(f"{names[symbol]}: {_sizes(symbol, plain, chosen)} bytes of code{gone}")
        rows = list(_rows(symbol, plain, chosen, names, policy))
        parts.append(table.format_rows(rows) if rows else "The policy decided no call in it.")
        if steps := getattr(policy, "recipes", {}).get(symbol):
            parts.append(f"Its recipe: {' '.join(steps)}")
    return "\n\n".join(parts)


def _short(demangled: str) -> str:
    """The name as its source spells it, without parameters."""
    return demangled.replace("(anonymous namespace)::", "").partition("(")[0]


def _rows(
    caller: str, plain: _Build, chosen: _Build, names: dict[str, str], policy: Policy | None
) -> Iterator[dict[str, str]]:
    alike = collections.Counter(
        (stage, step.callee, step.inlined, _decider(step, policy))
        for stage, step in chosen.calls.get(caller, ())
    )
    words = {True: "inlined", False: "called", None: "-"}
    for (stage, callee, inlined, decider), count in alike.items():
        yield {
            "callee": names[callee][:_NAME_WIDTH],
            "calls": str(count),
            "in the": stage,
            "is": words[inlined],
            "decided by": decider,
            "plain build": words[plain.inlines(stage, caller, callee)],
            "callee's own bytes": _sizes(callee, plain, chosen),
        }


def _decider(step: Decision, policy: Policy | None) -> str:
    if step.wish != step.answer:
        return "the guard"
    if isinstance(policy, NamedPolicy):
        if step.answer != step.default:
            return "the search"
        policy = policy.network
    return "the policy" if policy else "the heuristic"


def _sizes(symbol: str, plain: _Build, chosen: _Build) -> str:
    return f"{plain.sizes.get(symbol, 0):,} -> {chosen.sizes.get(symbol, 0):,}"


def _build(corpus: Corpus, policy: Policy | None, collector: Collector) -> _Build:
    play = Play(policy=policy, keep_object=True, for_reward=False, explain=True)
    calls = collections.defaultdict[str, list[tuple[str, Decision]]](list)

    def add(stage: str, steps: Sequence[Decision]) -> None:
        known = set(calls) if stage == "compile" else ()  # Of a template, the first copy counts.
        for step in steps:
            if (caller := source_name(step.caller)) not in known:
                calls[caller].append((stage, step._replace(callee=source_name(step.callee))))

    objects = {}
    for result in collector.stream(Request(corpus, n, [play]) for n in corpus.modules if n != LINK):
        if result.failure:
            raise Error(f"{result.label} failed: {result.failure}")
        objects[result.name] = result.rollouts[0].object or b""
        add("compile", result.rollouts[0].measurement.decisions)
    linked = image.link(corpus, objects, play, collector)
    assert linked.image
    add("link", linked.decisions)
    return _Build(linked.image.function_sizes(), calls)
