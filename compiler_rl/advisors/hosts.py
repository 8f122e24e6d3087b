"""What was inlined where."""

import collections
from collections.abc import Iterable


class Hosts:
    """A function's *hosts* are itself and all that its code was inlined into, at any remove."""

    def __init__(self, inlinings: Iterable[tuple[str, str]]) -> None:
        """`inlinings` are pairs of caller and callee."""
        self._callers = collections.defaultdict[str, set[str]](set)
        self._known: dict[str, frozenset[str]] = {}
        for caller, callee in inlinings:
            self._callers[callee].add(caller)

    def direct(self, function: str) -> set[str]:
        """The callers that inlined `function` themselves."""
        return self._callers.get(function) or set()

    def of(self, function: str) -> frozenset[str]:
        if function not in self._known:
            hosts, waiting = {function}, [function]
            while waiting:
                for caller in self.direct(waiting.pop()) - hosts:
                    if caller in self._known:
                        hosts |= self._known[caller]
                    else:
                        hosts.add(caller)
                        waiting.append(caller)
            self._known[function] = frozenset(hosts)
        return self._known[function]
