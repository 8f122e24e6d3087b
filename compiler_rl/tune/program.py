"""What the search knows of a program: each module's decisions, and what the linker makes of them.

Functions are told apart by name alone, across modules. So all copies of a template are tuned
together, which is what lets the last of them go.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from compiler_rl.corpus.corpus import LINK
from compiler_rl.tune.symbols import Emitted


class Site(NamedTuple):
    callee: str
    inlined: bool
    growth: int  # A first guess at the bytes that inlining it adds to the caller.
    fixed: bool = False  # The search has no say in it.


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A compile of one module."""

    sites: Mapping[str, tuple[Site, ...]]  # By caller, in the order of their decisions.
    functions: Mapping[str, Emitted]
    passed_on: frozenset[str] = frozenset()  # Instead of those, the functions left to LTO.


class Program:
    def __init__(self, modules: Mapping[str, Outcome]) -> None:
        """`modules` are in the order of the link."""
        self.modules = modules
        self._hosts: dict[str, frozenset[str]] = {}

    @functools.cached_property
    def holders(self) -> dict[str, list[str]]:
        """By function, the modules that emit it."""
        holders: dict[str, list[str]] = {}
        for module, outcome in self.modules.items():
            for name in outcome.functions:
                holders.setdefault(name, []).append(module)
        return holders

    @functools.cached_property
    def kept(self) -> dict[str, dict[str, Emitted]]:
        """By function and module, the copies that the linker keeps."""
        return {
            name: kept_copies({module: self.modules[module].functions[name] for module in modules})
            for name, modules in self.holders.items()
        }

    @functools.cached_property
    def sizes(self) -> collections.Counter[str]:
        """What each function adds to the linked program."""
        return collections.Counter(
            {name: sum(each.size for each in kept.values()) for name, kept in self.kept.items()}
        )

    @functools.cached_property
    def inlined_into(self) -> dict[str, set[str]]:
        return _callers(self.modules.values(), only_inlined=True)

    @functools.cached_property
    def callers(self) -> dict[str, set[str]]:
        return _callers(self.modules.values(), only_inlined=False)

    def hosts(self, function: str) -> frozenset[str]:
        """`function` and all that its code was inlined into, at any remove."""
        if function not in self._hosts:
            hosts, waiting = {function}, [function]
            while waiting:
                for caller in self.inlined_into.get(waiting.pop(), set()) - hosts:
                    if caller in self._hosts:
                        hosts |= self._hosts[caller]
                    else:
                        hosts.add(caller)
                        waiting.append(caller)
            self._hosts[function] = frozenset(hosts)
        return self._hosts[function]

    @functools.cached_property
    def copies(self) -> dict[str, collections.Counter[str]]:
        """By module, how often the linked program has each function's code, inlined or not."""
        copies = {}
        after_lto = collections.Counter[str]()
        for module in sorted(self.modules, key=lambda module: module != LINK):
            outcome = self.modules[module]
            roots = {name: 1 for name in outcome.functions if module in self.kept[name]}
            roots |= {name: after_lto.pop(name, 0) for name in outcome.passed_on}
            copies[module] = _count_copies(outcome, roots)
            if module == LINK:
                after_lto = copies[module].copy()
        return copies

    @functools.cached_property
    def all_copies(self) -> collections.Counter[str]:
        total = collections.Counter[str]()
        for module, copies in self.copies.items():
            counted_by_link = self.modules[module].passed_on
            total.update({name: n for name, n in copies.items() if name not in counted_by_link})
        return total


def _count_copies(outcome: Outcome, roots: Mapping[str, int]) -> collections.Counter[str]:
    copies = collections.Counter(roots)
    # The inliner goes from the leaves up, so this sees a function after all its callers.
    for caller in reversed(list(outcome.sites)):
        if count := copies[caller]:
            for site in outcome.sites[caller]:
                if site.inlined and site.callee != caller:
                    copies[site.callee] += count
    return copies


def kept_copies(copies: Mapping[str, Emitted]) -> dict[str, Emitted]:
    """Of one function's copies, by module: all that cannot be merged, or else the first."""
    strong = {module: copy for module, copy in copies.items() if not copy.mergeable}
    return strong or dict(list(copies.items())[:1])


def _callers(outcomes: Iterable[Outcome], *, only_inlined: bool) -> dict[str, set[str]]:
    callers = collections.defaultdict(set)
    for outcome in outcomes:
        for caller, sites in outcome.sites.items():
            for site in sites:
                if site.inlined or not only_inlined:
                    callers[site.callee].add(caller)
    return dict(callers)
