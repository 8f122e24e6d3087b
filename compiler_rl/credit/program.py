"""One build of a program: each module's decisions, and what the linker makes of them.

Functions are told apart by name alone, across modules. So all copies of a template are tuned
together, which is what lets the last of them go.
"""

import collections
import dataclasses
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from compiler_rl.advisors.hosts import Hosts
from compiler_rl.binary.size.linker import Cost
from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.features import Features
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy.table import Table

EVERY = -1


class Flip(NamedTuple):
    """A change to the calls from `caller` to `callee`, in every module."""

    caller: str
    callee: str
    inline: bool
    occurrence: int  # Which of those calls, or EVERY.
    copies: float  # The number of calls in the linked program that this changes.
    growth: float  # The first guess, per copy.
    late: bool = False  # Only at the LTO link, so that no module has to be compiled again.

    @property
    def weight(self) -> float:
        return self.copies if self.inline else -self.copies


class Site(NamedTuple):
    callee: str
    inlined: bool
    growth: int  # A first guess at the bytes that inlining it adds to the caller.
    fixed: bool = False  # The search has no say in it.
    features: Features | None = None  # Of its module, in which it is this `decision`.
    decision: int = 0
    # If a network that scores regret has decided: what it expects "no" and "yes" to lose.
    regrets: tuple[float, ...] = ()
    frees: bool = False  # Whether those count on the callee's going with its last call.


Sites = Mapping[str, tuple[Site, ...]]  # By caller, in the order of their decisions.


def table_of(sites: Sites, flips: Iterable[Flip] = ()) -> Table:
    """The table that repeats `sites`, but for `flips`."""
    table: Table = {}
    for caller, own in sites.items():
        for site in own:
            if not site.fixed:
                table.setdefault((caller, site.callee), []).append(site.inlined)
    for flip in flips:
        decisions = table.get((flip.caller, flip.callee), [])
        for index in range(len(decisions)):
            if flip.occurrence in (index, EVERY):
                decisions[index] = flip.inline
    return table


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A compile of one module."""

    sites: Sites
    functions: Mapping[str, Cost]  # Variables too, as they come and go with their users.
    passed_on: frozenset[str] = frozenset()  # Instead of those, the functions left to LTO.


def by_source_name(costs: Iterable[tuple[str, Cost]]) -> dict[str, Cost]:
    """LTO renames static functions, and differently in each build. Namesakes count as one."""
    found: dict[str, Cost] = {}
    for symbol, cost in costs:
        name = sys.intern(source_name(symbol))
        found[name] = cost._replace(
            size=cost.size + (found[name].size if name in found else 0),
            twins=tuple(map(source_name, cost.twins)),
            leader=cost.leader and source_name(cost.leader),
            references=tuple(map(source_name, cost.references)),
        )
    return found


class Program:
    def __init__(self, modules: Mapping[str, Outcome]) -> None:
        """`modules` are in the order of the link."""
        self.modules = modules

    def tables(self, flips: Iterable[Flip] = ()) -> dict[str, Table]:
        """By module, the table that repeats it, but for `flips`."""
        every = list(flips)
        early = [flip for flip in every if not flip.late]
        return {
            name: table_of(outcome.sites, every if name == LINK else early)
            for name, outcome in self.modules.items()
        }

    def sites_of(self, flip: Flip) -> Iterator[Site]:
        """Those that `flip` changes."""
        for name, outcome in self.modules.items():
            if name == LINK or not flip.late:
                own = outcome.sites.get(flip.caller, ())
                calls = (each for each in own if each.callee == flip.callee and not each.fixed)
                for index, site in enumerate(calls):
                    if flip.occurrence in (index, EVERY) and site.inlined != flip.inline:
                        yield site

    @functools.cached_property
    def holders(self) -> dict[str, list[str]]:
        """By function, the modules that emit it."""
        holders: dict[str, list[str]] = {}
        for module, outcome in self.modules.items():
            for name in outcome.functions:
                holders.setdefault(name, []).append(module)
        return holders

    @functools.cached_property
    def kept(self) -> dict[str, dict[str, Cost]]:
        """By function and module, the copies that the linker keeps."""
        return {
            name: kept_copies({module: self.modules[module].functions[name] for module in modules})
            for name, modules in self.holders.items()
        }

    @functools.cached_property
    def sizes(self) -> dict[str, float]:
        """What each function adds to the linked program. The others add nothing."""
        return {name: sum(each.size for each in kept.values()) for name, kept in self.kept.items()}

    def size(self, function: str) -> float:
        return self.sizes.get(function, 0)

    @functools.cached_property
    def bytes(self) -> float:
        return sum(self.sizes.values())

    @functools.cached_property
    def twins(self) -> dict[str, tuple[str, ...]]:
        """By function, all that the link folds into one with it, itself included."""
        return {
            name: each.twins
            for name, kept in self.kept.items()
            for each in kept.values()
            if each.twins and each.is_function
        }

    def leaders(self, function: str) -> list[str]:
        """The member that names the body into which `function` is merged, if it is."""
        return [each.leader for each in self.kept.get(function, {}).values() if each.leader]

    @functools.cached_property
    def hosts(self) -> Hosts:
        return Hosts((caller, site.callee) for caller, site in self._sites() if site.inlined)

    @functools.cached_property
    def users(self) -> dict[str, set[str]]:
        """By function or variable, the others whose code or data refers to it."""
        users = collections.defaultdict(set)
        for name, kept in self.kept.items():
            for each in kept.values():
                for target in each.references:
                    users[target].add(name)
        return dict(users)

    def _sites(self) -> Iterator[tuple[str, Site]]:
        for outcome in self.modules.values():
            for caller, sites in outcome.sites.items():
                for site in sites:
                    yield caller, site

    @functools.cached_property
    def copies(self) -> dict[str, dict[str, float]]:
        """By module, how often the linked program has each function's code, inlined or not."""
        copies = {}
        after_lto: dict[str, float] = {}
        for module in sorted(self.modules, key=lambda module: module != LINK):
            outcome = self.modules[module]
            roots = {
                name: 1 / max(len(each.twins), 1)
                for name, each in outcome.functions.items()
                if module in self.kept[name]
            }
            roots |= {name: after_lto.pop(name, 0) for name in outcome.passed_on}
            copies[module] = _count_copies(outcome, roots)
            if module == LINK:
                after_lto = copies[module].copy()
        return copies

    @functools.cached_property
    def all_copies(self) -> dict[str, float]:
        total: dict[str, float] = {}
        for module, copies in self.copies.items():
            for name in copies.keys() - self.modules[module].passed_on:  # The link counts those.
                total[name] = total.get(name, 0) + copies[name]
        return total


def _count_copies(outcome: Outcome, roots: Mapping[str, float]) -> dict[str, float]:
    copies = dict(roots)
    # The inliner goes from the leaves up, so this sees a function after all its callers.
    for caller in reversed(list(outcome.sites)):
        if count := copies.get(caller):
            for site in outcome.sites[caller]:
                if site.inlined and site.callee != caller:
                    copies[site.callee] = copies.get(site.callee, 0) + count
    return copies


def kept_copies(copies: Mapping[str, Cost]) -> dict[str, Cost]:
    """Of one function's copies, by module: all that cannot be merged, or else the first."""
    strong = {module: copy for module, copy in copies.items() if not copy.mergeable}
    return strong or dict(list(copies.items())[:1])
