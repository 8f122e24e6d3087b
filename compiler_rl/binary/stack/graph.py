"""The longest chains of a call graph.

Functions that call each other in a cycle form one group. A chain through a group is taken to pass
through each member once, and to leave from the member where that goes deepest. So no figure
depends on the order of the functions, or on where a chain enters the cycle.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from compiler_rl.binary.stack.frames import Cause, Frame

_T = TypeVar("_T")


class Graph:
    """Functions are named by address. Every callee must be among `frames`."""

    def __init__(
        self, frames: Mapping[int, Frame], limits: Mapping[int, int] | None = None
    ) -> None:
        """`limits` say how many calls of a recursive function can be active at once."""
        self.frames, self._limits = frames, limits or {}
        self._repeats: dict[int, int] = {}  # The bytes of a member's turns after its first.
        self._callees = {function: frame.calls for function, frame in frames.items()}
        self._groups = list(components(self._callees))  # Callees come before their callers.
        self._group = {each: n for n, group in enumerate(self._groups) for each in group}
        self._within: dict[int, int] = {}  # The bytes in use at calls within the group.
        self._exits: list[list[tuple[int, int, int | None]]] = []  # Bytes, member and callee.
        self._depths: list[int] = []
        self._turns: list[int] = []
        self._indirect: list[int | None] = []
        for number, group in enumerate(self._groups):
            self._add(number, group)

    def depth(self, function: int) -> int:
        return self._depths[self._group[function]]

    def turn(self, function: int) -> int:
        """The bytes of one turn of the costliest recursion that `function` reaches."""
        return self._turns[self._group[function]]

    def at_indirect_call(self, function: int) -> int:
        """The most bytes in use at an indirect call that `function` reaches."""
        return self._indirect[self._group[function]] or 0

    def is_recursive(self, function: int) -> bool:
        """A cycle of tail calls is a loop, and takes no stack."""
        return any(self._within[each] for each in self._groups[self._group[function]])

    def is_limited(self, function: int) -> bool:
        return function in self._repeats

    def chain(self, root: int) -> list[tuple[int, int]]:
        """The functions on the deepest chain from `root`, with the bytes that each adds."""
        links: list[tuple[int, int]] = []
        function: int | None = root
        while function is not None:
            number = self._group[function]
            _, last, callee = max(self._exits[number], key=self._through)
            others = sorted(set(self._groups[number]) - {last}, key=lambda f: (f != function, f))
            links += [(each, self._within[each] + self._repeats.get(each, 0)) for each in others]
            links += [(last, self._repeats[last])] if self._repeats.get(last) else []
            frame = self.frames[last]
            links.append((last, frame.peak if callee is None else frame.calls[callee]))
            function = callee
        return links

    def reachable(self, roots: Iterable[int]) -> set[int]:
        return set(postorder(self._callees, roots))

    def uncalled(self) -> set[int]:
        """The functions that nothing calls from outside their own cycle."""
        called = {self._group[c] for exits in self._exits for _, _, c in exits if c is not None}
        return {each for each, number in self._group.items() if number not in called}

    def _add(self, number: int, group: Collection[int]) -> None:
        for member in group:
            calls = self.frames[member].calls.items()
            self._within[member] = max([0, *(n for f, n in calls if self._group[f] == number)])
        total = sum(self._within[member] for member in group)
        repeats = self._repeated(group)
        exits: list[tuple[int, int, int | None]] = []
        for member in sorted(group):
            frame, others = self.frames[member], total + repeats - self._within[member]
            exits.append((others + frame.peak, member, None))
            exits += [
                (others + offset, member, callee)
                for callee, offset in frame.calls.items()
                if self._group[callee] != number
            ]
        self._exits.append(exits)
        self._depths.append(max(map(self._through, exits)))
        below = [(offset, self._group[callee]) for offset, _, callee in exits if callee is not None]
        self._turns.append(max([total, *(self._turns[each] for _, each in below)]))
        indirect = [n + more for n, each in below if (more := self._indirect[each]) is not None]
        indirect += [
            total - self._within[member] + depth
            for member in group
            for callee, depth in self.frames[member].sites
            if callee is Cause.INDIRECT_CALL
        ]
        self._indirect.append(max(indirect, default=None))

    def _repeated(self, group: Collection[int]) -> int:
        """If every cycle has a limited member, the others come at most once between its calls."""
        limited = {each: self._limits[each] for each in group if each in self._limits}
        rest = set(group) - limited.keys()
        calls = {each: rest.intersection(self._callees[each]) for each in rest if limited}
        if not limited or any(len(c) > 1 or c[0] in calls[c[0]] for c in components(calls)):
            return 0
        for member in group:
            count = limited.get(member, sum(limited.values()) + 1)
            self._repeats[member] = (count - 1) * self._within[member]
        return sum(self._repeats[member] for member in group)

    def _through(self, way: tuple[int, int, int | None]) -> int:
        offset, _, callee = way
        return offset if callee is None else offset + self.depth(callee)


def postorder(successors: Mapping[_T, Iterable[_T]], roots: Iterable[_T]) -> list[_T]:
    """What `roots` reach. Each comes after its successors, but for those that close a cycle."""
    order, seen = [], set[_T]()
    for root in roots:
        work = [] if root in seen else [(root, iter(successors[root]))]
        seen.add(root)
        while work:
            for each in work[-1][1]:
                if each not in seen:
                    seen.add(each)
                    work.append((each, iter(successors[each])))
                    break
            else:
                order.append(work.pop()[0])
    return order


def components(callees_of: Mapping[_T, Iterable[_T]]) -> Iterator[list[_T]]:
    """The strongly connected components, callees first, by Tarjan's algorithm."""
    lowest: dict[_T, int] = {}  # The earliest place on `path` that a function can reach.
    path: list[_T] = []
    finished = len(callees_of)
    for root in callees_of:
        work = [] if root in lowest else [(root, 0, iter(callees_of[root]))]
        while work:
            function, place, callees = work[-1]
            if function not in lowest:
                lowest[function] = place
                path.append(function)
            for callee in callees:
                if callee not in lowest:
                    work.append((callee, len(path), iter(callees_of[callee])))
                    break
                lowest[function] = min(lowest[function], lowest[callee])
            else:
                work.pop()
                if lowest[function] == place:
                    yield path[place:]
                    lowest.update(dict.fromkeys(path[place:], finished))
                    del path[place:]
                else:
                    caller = work[-1][0]
                    lowest[caller] = min(lowest[caller], lowest[function])
