"""Which functions' sizes each inlining decision answers for."""

import dataclasses
from collections.abc import Sequence

from compiler_rl.llvm.elf import Function
from compiler_rl.llvm.remarks import CallSite


@dataclasses.dataclass(frozen=True)
class Credit:
    """The call site of each decision, and the inlining that followed."""

    sites: tuple[tuple[str, str], ...]  # (caller, callee); empty if they are not known.
    inlined_into: dict[str, set[str]]

    @classmethod
    def unknown(cls) -> "Credit":
        return cls((), {})


@dataclasses.dataclass(frozen=True)
class Measurement:
    object_bytes: int
    functions: dict[str, Function]
    credit: Credit | None


def trace_credit(sites: Sequence[CallSite]) -> Credit:
    inlined_into: dict[str, set[str]] = {}
    for caller, callee, inlined in sites:
        if inlined:
            inlined_into.setdefault(callee, set()).add(caller)
    return Credit(tuple((site.caller, site.callee) for site in sites), inlined_into)


class Hosts:
    """Where a function's code ended up, in any of several rollouts of one module."""

    def __init__(self, credits: Sequence[Credit], emitted: dict[str, int]) -> None:
        self._emitted = emitted
        self._inlined_into: dict[str, set[str]] = {}
        self._known: dict[str, frozenset[int]] = {}
        for credit in credits:
            for callee, callers in credit.inlined_into.items():
                self._inlined_into.setdefault(callee, set()).update(callers)

    def of(self, function: str) -> frozenset[int]:
        """The numbers, in `emitted`, of `function` and of all that it was inlined into."""
        if function not in self._known:
            hosts: set[int] = set()
            seen, waiting = {function}, [function]
            while waiting:
                name = waiting.pop()
                if name in self._known:
                    hosts |= self._known[name]
                    continue
                if name in self._emitted:
                    hosts.add(self._emitted[name])
                callers = self._inlined_into.get(name, set()) - seen
                seen |= callers
                waiting += callers
            self._known[function] = frozenset(hosts)
        return self._known[function]
