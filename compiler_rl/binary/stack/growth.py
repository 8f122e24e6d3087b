"""Whether a tuned build's stack can get deeper than the plain one's, and which functions cause it.

A run is a path of segments, and then a chain that is bounded. So two things are checked:

- No path from an entry to an indirect call, or to anything else that is unbounded, has grown in
  sum, and no cycle has. One segment may spend what all paths to it have saved.
- The deepest bounded chain has not grown from any *anchor*: an entry, a function that is part of
  a recursion, or one whose own frame is not bounded.
"""

import collections
import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from compiler_rl.binary.stack.frames import Cause
from compiler_rl.binary.stack.graph import postorder
from compiler_rl.binary.stack.matching import Image
from compiler_rl.binary.stack.segments import (
    POINTER_CALLS,
    UNKNOWN_FRAMES,
    Builds,
    Node,
    Segment,
    Side,
)


class Rise(NamedTuple):
    """A function that uses more stack at a place from which the stack may get any deeper."""

    function: int  # Its address in the tuned build.
    cause: Cause | None  # None for a call of a function that leads to one.
    old: int | None  # None if the plain build has no such place.
    new: int


class _Edge(NamedTuple):
    node: Node
    function: int
    segment: Segment
    growth: float


class _Reach(NamedTuple):
    """The most by which the stack in use has grown on entering a node, and the way there."""

    excess: float
    edge: _Edge | None


class Growth:
    def __init__(self, plain: Image, tuned: Image, allowed: int, per_turn: int) -> None:
        self.blamed = set[int]()  # Addresses in the tuned build.
        self.rises: list[Rise] = []
        self._fresh = set[int]()  # Those that the current round has blamed.
        self._builds = builds = Builds(plain, tuned)
        self._allowed, self._per_turn = allowed, per_turn
        self._edges = collections.defaultdict[Node, list[_Edge]](list)
        self._anchors: dict[tuple[int, int], int] = {}  # By pair, the depth in the tuned build.
        entered = (*tuned.roles.values(), *tuned.uncalled)
        self._entries = builds.callbacks | {builds.tuned.nodes[each] for each in entered}
        for old, new in builds.pairs:
            self._add(old, new)
        targets = {
            node: [t for edge in self._edges[node] if isinstance(t := edge.segment.target, int)]
            for node in builds.callees
        }
        self._order = postorder(targets, sorted(self._entries))[::-1]
        self._place = {node: place for place, node in enumerate(self._order)}
        while (excess := self._check_paths()) is None:
            pass
        self._check_anchors(excess)

    def _add(self, old: int, new: int) -> None:
        builds = self._builds
        node, floor = builds.tuned.nodes[new], builds.tuned.floors[new]
        segments, peak = list[Segment](), floor
        if node in builds.open:
            segments, peak = builds.segments(old, new, strict=not self._allowed)
        self._edges[node] += [_Edge(node, new, each, self._growth(each)) for each in segments]
        is_dynamic = any(target in UNKNOWN_FRAMES for target, _ in builds.tuned.sites(new))
        if node in self._entries or node in builds.recursive or is_dynamic or peak > floor:
            self._anchors[old, new] = peak

    def _growth(self, segment: Segment) -> float:
        if segment.old is not None:
            return segment.new - segment.old
        # The plain build has resolved the pointer or the size, and has the bytes in a frame. That
        # frame is not credited, which is close enough unless every byte counts.
        is_resolved = segment.target in (*POINTER_CALLS, Cause.DYNAMIC_FRAME)
        return segment.new if is_resolved and self._allowed else math.inf

    def _check_paths(self) -> dict[Node, float] | None:
        """By node, the most growth on any path to it. None if it had to blame a function."""
        self._fresh, callbacks = set(), self._builds.callbacks
        first = self._spread(self._entries - callbacks)
        second = self._spread(callbacks)
        if self._fresh:
            return None
        # A callback starts with what has grown before the first call through a pointer. It gets
        # no credit for what was saved there, because a task has a stack of its own.
        carried = 0.0
        for edge, excess in self._ends(first):
            self._hold(first, edge.node, edge, excess - self._allowed)
            if edge.segment.target in POINTER_CALLS:
                carried = max(carried, min(excess, self._allowed))
        for edge, excess in self._ends(second):
            is_turn = edge.segment.target in POINTER_CALLS
            limit = self._per_turn if is_turn else self._allowed - carried
            self._hold(second, edge.node, edge, excess - limit)
        most: dict[Node, float] = {}
        for reach, base in ((first, 0.0), (second, carried)):
            for node, (excess, _) in reach.items():
                most[node] = max(base + excess, most.get(node, -math.inf))
            for (old, new), peak in self._anchors.items():
                if (node := self._builds.tuned.nodes[new]) in reach:
                    saved = max(self._builds.plain.floors[old] - peak, 0)
                    self._hold(reach, node, None, base + reach[node].excess - saved - self._allowed)
        return None if self._fresh else most

    def _spread(self, starts: set[Node]) -> dict[Node, _Reach]:
        """The longest paths, by Bellman and Ford. Blames a function in each cycle that grows."""
        reach = dict.fromkeys(sorted(starts), _Reach(0, None))
        pending = sorted(self._place[node] for node in starts)
        queued = set(starts)
        while pending:
            node = self._order[heapq.heappop(pending)]
            queued.remove(node)
            for edge in self._edges[node]:
                if isinstance(target := edge.segment.target, Cause):
                    continue
                if self._weight(edge) == math.inf:
                    self._blame(edge)
                excess = reach[node].excess + self._weight(edge)
                if self._place[target] <= self._place[node]:  # This call closes a cycle.
                    excess -= self._per_turn
                if target in reach and excess <= reach[target].excess:
                    continue
                if target in reach and (cycle := _cycle(reach, edge)):
                    if self._fresh.isdisjoint(each.function for each in cycle):
                        self._blame(max(cycle, key=self._weight))
                    continue
                reach[target] = _Reach(excess, edge)
                if target not in queued:
                    queued.add(target)
                    heapq.heappush(pending, self._place[target])
        return reach

    def _ends(self, reach: dict[Node, _Reach]) -> Iterator[tuple[_Edge, float]]:
        for node, (excess, _) in reach.items():
            for edge in self._edges[node]:
                if isinstance(edge.segment.target, Cause):
                    yield edge, excess + self._weight(edge)

    def _hold(self, reach: dict[Node, _Reach], node: Node, last: _Edge | None, over: float) -> None:
        """Blames those that grew most on the path to `node`, until `over` bytes are taken back."""
        if over <= 0:
            return
        path = [*([last] if last else []), *_path(reach, node)]
        if any(edge.function in self._fresh for edge in path):
            return  # The next round has the right sum.
        for edge in sorted(path, key=self._weight, reverse=True):
            if over <= 0 or (weight := self._weight(edge)) <= 0:
                break
            over = 0 if weight == math.inf else over - weight
            self._blame(edge)

    def _weight(self, edge: _Edge) -> float:
        """A function that is blamed will be built as it was, and so loses its savings too."""
        return 0 if edge.function in self.blamed else edge.growth

    def _blame(self, edge: _Edge) -> None:
        self.blamed.add(edge.function)
        self._fresh.add(edge.function)
        target, old, new = edge.segment
        cause = target if isinstance(target, Cause) else None
        if not isinstance(target, Cause) and self._builds.is_turn(edge.node, target):
            cause = Cause.RECURSION
        self.rises.append(Rise(edge.function, cause, old, new))

    def _check_anchors(self, excess: dict[Node, float]) -> None:
        """Follows each chain that is too deep down to the functions that made it so."""
        builds, plain, tuned = self._builds, self._builds.plain, self._builds.tuned
        before: dict[int, int] = {}  # By function of the tuned build, its plain counterpart.
        for old, new in sorted(builds.pairs, key=lambda pair: -plain.floors[pair[0]]):
            before[new] = old
        limits = collections.defaultdict[int, float](lambda: math.inf)
        for (old, new), peak in self._anchors.items():
            if (node := tuned.nodes[new]) in excess:
                limit = plain.floors[old] + self._allowed - excess[node]
                limits[new] = min(limits[new], limit)
                if peak > max(limit, tuned.floors[new]):
                    self.blamed.add(new)
        deepest = max(map(plain.image.graph.depth, plain.frames), default=0)
        for new in tuned.image.uncalled - before.keys():
            if tuned.floors[new] > deepest + self._allowed:
                self.blamed.add(new)
        for new in sorted(before, key=lambda each: -builds.group[tuned.nodes[each]]):
            if tuned.floors[new] <= (limit := limits[new]):
                continue
            peak, calls = self._own(tuned, new)
            _, plain_calls = self._own(plain, before[new])
            is_cause = peak > limit or any(
                depth + min(plain.floors[before[each]], tuned.floors[each]) > limit
                for each, depth in calls.items()
            )
            if is_cause:
                self.blamed.add(new)
                calls = {c: plain_calls[before[c]] for c in calls if before[c] in plain_calls}
            for callee, depth in calls.items():
                limits[callee] = min(limits[callee], limit - depth)

    def _own(self, side: Side, function: int) -> tuple[int, dict[int, int]]:
        """The peak and the calls of `function` with all that only its build has kept apart."""
        peak, calls, seen = 0, dict[int, int](), {function: 0}
        pending = [function]
        while pending:
            base = seen[caller := pending.pop()]
            peak = max(peak, base + side.frames[caller].peak)
            for callee, depth in self._builds.exits(side, caller):
                is_common = side.nodes[callee] in self._builds.common
                found = calls if is_common else seen
                if callee not in found or base + depth > found[callee]:
                    found[callee] = base + depth
                    pending += [] if is_common else [callee]
        return peak, calls


def _path(reach: dict[Node, _Reach], node: Node) -> Iterator[_Edge]:
    """Backwards, to the entry."""
    while edge := reach[node].edge:
        yield edge
        node = edge.node


def _cycle(reach: dict[Node, _Reach], last: _Edge) -> list[_Edge]:
    """The cycle that `last` closes, if its target is on the path to it."""
    edges = [last]
    path = _path(reach, last.node)
    while edges[-1].node != last.segment.target:
        if not (edge := next(path, None)):
            return []
        edges.append(edge)
    return edges
