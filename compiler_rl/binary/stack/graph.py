"""The longest chains of a call graph.

Functions that call each other in a cycle form one group. A chain through a group is taken to pass
through each member once, and to leave from the member where that goes deepest. So no figure
depends on the order of the functions, or on where a chain enters the cycle.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from compiler_rl.binary.stack.frames import Frame


class Graph:
    """Functions are named by address. Every callee must be among `frames`."""

    def __init__(self, frames: Mapping[int, Frame]) -> None:
        self.frames = frames
        self._groups = list(_cycles(frames))  # Callees come before their callers.
        self._group = {each: n for n, group in enumerate(self._groups) for each in group}
        self._within: dict[int, int] = {}  # The bytes in use at calls within the group.
        self._exits: list[list[tuple[int, int, int | None]]] = []  # Bytes, member and callee.
        self._depths: list[int] = []
        for number, group in enumerate(self._groups):
            self._add(number, group)

    def depth(self, function: int) -> int:
        return self._depths[self._group[function]]

    def is_recursive(self, function: int) -> bool:
        """A cycle of tail calls is a loop, and takes no stack."""
        return any(self._within[each] for each in self._groups[self._group[function]])

    def chain(self, root: int) -> list[tuple[int, int]]:
        """The functions on the deepest chain from `root`, with the bytes that each adds."""
        links: list[tuple[int, int]] = []
        function: int | None = root
        while function is not None:
            number = self._group[function]
            _, last, callee = max(self._exits[number], key=self._through)
            others = sorted(set(self._groups[number]) - {last}, key=lambda f: (f != function, f))
            links += [(each, self._within[each]) for each in others]
            frame = self.frames[last]
            links.append((last, frame.peak if callee is None else frame.calls[callee]))
            function = callee
        return links

    def reachable(self, roots: Iterable[int]) -> set[int]:
        return {each for number in self._above(roots) for each in self._groups[number]}

    def deeper_than(self, limit: int, roots: Iterable[int]) -> set[int]:
        """The functions on any chain from `roots` that takes more than `limit` bytes."""
        return {
            each
            for number, above in self._above(roots).items()
            if above + self._depths[number] > limit
            for each in self._groups[number]
        }

    def uncalled(self) -> set[int]:
        """The functions that nothing calls from outside their own cycle."""
        called = {self._group[c] for exits in self._exits for _, _, c in exits if c is not None}
        return {each for each, number in self._group.items() if number not in called}

    def _add(self, number: int, group: Collection[int]) -> None:
        for member in group:
            calls = self.frames[member].calls.items()
            self._within[member] = max([0, *(n for f, n in calls if self._group[f] == number)])
        total = sum(self._within[member] for member in group)
        exits: list[tuple[int, int, int | None]] = []
        for member in sorted(group):
            frame, others = self.frames[member], total - self._within[member]
            exits.append((others + frame.peak, member, None))
            exits += [
                (others + offset, member, callee)
                for callee, offset in frame.calls.items()
                if self._group[callee] != number
            ]
        self._exits.append(exits)
        self._depths.append(max(map(self._through, exits)))

    def _through(self, way: tuple[int, int, int | None]) -> int:
        offset, _, callee = way
        return offset if callee is None else offset + self.depth(callee)

    def _above(self, roots: Iterable[int]) -> dict[int, int]:
        """By group that `roots` reach, the most bytes that are in use on entering it."""
        above = {self._group[root]: 0 for root in roots}
        for number in range(max(above, default=-1), -1, -1):
            for offset, _, callee in self._exits[number] if number in above else ():
                if callee is not None:
                    depth, group = above[number] + offset, self._group[callee]
                    above[group] = max(depth, above.get(group, depth))
        return above


def _cycles(frames: Mapping[int, Frame]) -> Iterator[list[int]]:
    """The strongly connected components, by Tarjan's algorithm without recursion."""
    lowest: dict[int, int] = {}  # The earliest place on `path` that a function can reach.
    path: list[int] = []
    finished = len(frames)
    for root in frames:
        work = [] if root in lowest else [(root, 0, iter(frames[root].calls))]
        while work:
            function, place, callees = work[-1]
            if function not in lowest:
                lowest[function] = place
                path.append(function)
            for callee in callees:
                if callee not in lowest:
                    work.append((callee, len(path), iter(frames[callee].calls)))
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
