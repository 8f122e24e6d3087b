"""Keeping a policy away from the call sites where inlining is a matter of safety.

`protection` says which those are. There the policy is overruled by what the default build does.
That holds both ways: code for RAM does not move to flash, and a helper that the default folds into
RAM does not stay behind.
Calls in a function that is not built for size are not the policy's either, nor with `skip_hot` are
those in a hot one.
"""

import collections
import contextlib
import fnmatch
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Self

from compiler_rl.advisors.channel import definitions, twin
from compiler_rl.advisors.channel.fifo import Query
from compiler_rl.advisors.channel.protection import Protection
from compiler_rl.advisors.hosts import Hosts
from compiler_rl.errors import Error
from compiler_rl.llvm import process
from compiler_rl.llvm.remarks import CallSite
from compiler_rl.llvm.symbols import source_name


class DefaultBuild:
    """What the heuristic did with a pair of functions."""

    def __init__(self, sites: Sequence[CallSite]) -> None:
        self._decisions = collections.defaultdict[tuple[str, str], list[bool]](list)
        self._hosts = Hosts((site.caller, site.callee) for site in sites if site.inlined)
        for caller, callee, inlined in sites:
            self._decisions[caller, callee].append(inlined)

    def inlines(self, caller: str, callee: str, occurrence: int) -> bool:
        if decisions := self._decisions.get((caller, callee)):
            return decisions[min(occurrence, len(decisions) - 1)]
        # The policy's other decisions made this site. Did the callee's code get there anyway?
        return caller != callee and caller in self._hosts.of(callee)


class Guard:
    """Watches one run of clang or lld.

    Call `enter_module` at a stream's first query, and then `site` and `permit` for every query.
    A module without protected functions needs no second run of the compiler, and gets none.
    """

    def __init__(
        self,
        folder: Path,
        job: Callable[[int], twin.Job],
        *,
        exclude: Sequence[str] = (),
        demangler: Callable[[], Path],
        lto: str | None = None,
        always_name: bool = False,
        only_lists: bool = False,
        every_function: bool = False,
        skip_hot: bool = False,
        default_decisions: Callable[[twin.Job], list[CallSite]] = twin.default_decisions,
    ) -> None:
        """`job` gives the command behind a stream; `demangler` finds llvm-cxxfilt.

        `lto` is that of the run's link. With `only_lists`, it finds `protection` and no names.
        """
        self._lto, self._only_lists = lto, only_lists
        self._folder, self._job = folder, job
        self._exclude, self._demangler = exclude, demangler
        self._always_name, self._default_decisions = always_name, default_decisions
        self._every_function, self._skip_hot = every_function, skip_hot
        self._running = contextlib.ExitStack()
        self._twin: twin.Twin | None = None
        self._default: DefaultBuild | None = None
        self.triple = self.source = ""
        self.protection = Protection()
        self.found_protected = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def options(self, directory: str | None = None) -> list[str]:
        """LLVM's options for the watched process. `directory` is another name for the folder."""
        return definitions.options(f"{directory or self._folder}/ir", find_hot=self._skip_hot)

    def enter_module(self, stream: int) -> None:
        found = definitions.take(self._folder / "ir", find_hot=self._skip_hot)
        if not found.modules:
            raise Error(
                "The compiler did not list its functions before inlining, so those with a section "
                "of their own cannot be protected. Remove flags that replace or print its passes."
            )
        self._modules, self.triple, self.source = found.modules, found.triple, found.source
        excluded = matching(found.sections, self._exclude, self._demangler)
        callees = found.masking(run_links=bool(self._lto))
        if self._lto == "thin":  # Its imports do not tell what their linkage was.
            callees |= found.borrowed
        left_alone = found.hot | (frozenset() if self._every_function else found.for_speed)
        self.protection = Protection.of(found, excluded, callees, left_alone)
        self._seen = collections.Counter[tuple[str, str]]()
        self.found_protected |= self.protection.is_needed
        self._following = None
        if (self.protection.is_needed or self._always_name) and not self._only_lists:
            job = self._job(stream)
            if not (self._twin and job.is_link and self._twin.job.is_link):
                self._running.close()
                self._twin = self._running.enter_context(twin.Twin(job, self._folder))
                self._default = None
            self._following = self._twin

    def site(self, query: Query) -> tuple[str, str] | None:
        """The caller and callee of `query`, if there is a reason to find them out."""
        self._site = self._following.site(query, self._modules) if self._following else None
        return self._site

    def is_for_policy(self) -> bool:
        """Whether the policy has a say in the last query's caller."""
        return not (self._site and self._site[0] in self.protection.left_alone)

    def permit(self, wish: bool) -> bool:
        """The reply to the last query, given the policy's `wish`."""
        if not self._following:
            return wish
        reply = wish
        if self._site is None:
            # It might be protected. The heuristic inlines it, which only code in a place can mind.
            reply = wish and not (self.protection.sections or self.protection.pinned)
        elif self.protection.covers(*self._site) or not self.is_for_policy():
            if self._default is None:
                self._default = DefaultBuild(self._default_decisions(self._following.job))
            reply = self._default.inlines(*self._site, self._seen[self._site])
            self._seen[self._site] += 1
        self._following.answer(reply)
        return reply


def matching(
    symbols: Collection[str], patterns: Sequence[str], demangler: Callable[[], Path]
) -> set[str]:
    """The symbols that a pattern matches, as they are or as C++ names without parameters."""
    if not patterns:
        return set()
    plain = readable = [source_name(symbol) for symbol in symbols]
    if any(name.startswith("_Z") for name in plain):
        command = [str(demangler()), "--no-params", "--no-strip-underscore"]
        listing = "\n".join(plain).encode()
        readable = process.run(command, stdin=listing, timeout=60).stdout.splitlines()
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)))
    return {
        symbol
        for symbol, *names in zip(symbols, plain, readable, strict=True)
        if any(map(pattern.match, names))
    }
