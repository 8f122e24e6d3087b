"""Pairing the calls that one function makes in two builds.

A segment leads from a function that both builds have to the next such function, or to a place
where the stack may get any deeper. Only *open* callees matter, which can reach such a place or a
recursion. If one build calls a callee more often, the other may have inlined it, so the surplus
calls are replaced by the calls that the callee makes. Where that leaves it unclear which call is
which, the deepest in the tuned build is held to the shallowest in the plain one.
"""

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from compiler_rl.binary.stack import matching
from compiler_rl.binary.stack.frames import Cause
from compiler_rl.binary.stack.graph import components
from compiler_rl.binary.stack.matching import Image

# A function of either build or both. Functions that either build has folded are one node.
Node = int
Target = Node | Cause
# Any of these may lead to any function whose address is taken.
POINTER_CALLS = (Cause.INDIRECT_CALL, Cause.OUTSIDE_CALL)
_POINTERS = -1  # The node through which they do.
UNKNOWN_FRAMES = (Cause.DYNAMIC_FRAME, Cause.UNDECODED)


class Segment(NamedTuple):
    target: Target
    old: int | None  # The bytes in use on reaching the target. None if the plain build never does.
    new: int


class Side:
    """One build's functions as nodes."""

    def __init__(self, image: Image, nodes: Mapping[int, Node]) -> None:
        self.image, self.frames, self.nodes = image, image.graph.frames, nodes
        # By function, its depth without the calls that may lead back to it.
        self.floors: dict[int, int] = {}

    def is_half(self, function: int, callee: int) -> bool:
        """Whether `function` hands over to `callee`, where the other build has one for both.

        The link can fold outlined code with a function that its caller was once folded with.
        """
        is_one = callee != function and self.nodes[callee] == self.nodes[function]
        return is_one and not self.image.graph.is_recursive(callee)

    def sites(
        self, function: int, within: tuple[int, ...] = ()
    ) -> Iterator[tuple[int | Cause, int]]:
        """Each call's callee and the bytes in use. Fragments count as part of their caller."""
        frame = self.frames[function]
        for callee, depth in frame.sites:
            if (
                isinstance(callee, int)
                and (callee in self.image.fragments or self.is_half(function, callee))
                and callee not in within
            ):
                inner = self.sites(callee, (*within, callee))
                yield from ((target, depth + more) for target, more in inner)
            else:
                yield callee, depth
        # Whatever the function calls may run on top of what it has allocated.
        yield from (
            (each, self.floors[function]) for each in UNKNOWN_FRAMES if each in frame.causes
        )


class Builds:
    """The call graphs of two builds, laid over each other."""

    def __init__(self, plain: Image, tuned: Image) -> None:
        self.pairs = sorted(matching.pairs(plain, tuned))
        self.plain, self.tuned = sides = _sides(plain, tuned, self.pairs)
        self.common = {self.tuned.nodes[new] for _, new in self.pairs}
        # A number can equal an address by chance, but hardly in both builds. A function that only
        # the tuned build calls through a pointer is found by that call, which is new too.
        self.callbacks = {
            self.tuned.nodes[new]
            for old, new in self.pairs
            if (new in tuned.pointed_to and old in plain.pointed_to)
            or (new in tuned.uncalled and new not in tuned.roles.values())
        } - {self.tuned.nodes[each] for role, each in tuned.roles.items() if role == "start"}
        callees = collections.defaultdict[Node, set[Node]](set)
        self.open, self._cyclic = set[Node](), set[Node]()
        for side in sides:
            for function, frame in side.frames.items():
                node = side.nodes[function]
                others = (each for each in frame.calls if not side.is_half(function, each))
                callees[node].update(side.nodes[each] for each in others)
                if frame.causes:
                    self.open.add(node)
        self.callees = dict(callees)
        groups = list(components(callees))
        for group in groups:
            below = set().union(*(callees[each] for each in group))
            if not below.isdisjoint(group):
                self._cyclic.update(group)
            if not (below.isdisjoint(group) and self.open.isdisjoint([*below, *group])):
                self.open.update(group)
        self._rank = {each: n for n, group in enumerate(groups) for each in group}
        self._find_cycles()

    def _find_cycles(self) -> None:
        callees = {_POINTERS: self.callbacks, **self.callees}
        for side in (self.plain, self.tuned):
            for function, frame in side.frames.items():
                if not frame.causes.isdisjoint(POINTER_CALLS):
                    callees[side.nodes[function]] = callees[side.nodes[function]] | {_POINTERS}
        groups = list(components(callees))
        self.group = {each: n for n, group in enumerate(groups) for each in group}
        self.recursive = {
            each for group in groups for each in group if len(group) > 1 or each in callees[each]
        }
        for side in (self.plain, self.tuned):
            calls = {function: frame.calls for function, frame in side.frames.items()}
            leaves_first = (function for group in components(calls) for function in group)
            for function in sorted(leaves_first, key=lambda f: self.group[side.nodes[f]]):
                exits = (depth + side.floors[each] for each, depth in self.exits(side, function))
                side.floors[function] = max([side.frames[function].peak, *exits])

    def is_turn(self, caller: Node, callee: Node) -> bool:
        return self._rank[caller] == self._rank[callee]

    def exits(self, side: Side, function: int) -> Iterator[tuple[int, int]]:
        """The calls that cannot lead back to `function`, which are all that a last turn makes."""
        group = self.group[side.nodes[function]]
        calls = side.frames[function].calls.items()
        return (
            (callee, depth)
            for callee, depth in calls
            if self.group[side.nodes[callee]] != group or side.is_half(function, callee)
        )

    def segments(self, old: int, new: int, *, strict: bool) -> tuple[list[Segment], int]:
        """Those from one pair of functions, and how deep the tuned build gets within them.

        Unless `strict`, one more call of a callee is taken for a copy of another, if no call of
        the plain build is left over.
        """
        before, after = _Calls(self, self.plain, old), _Calls(self, self.tuned, new)
        itself, expanded = self.tuned.nodes[new], set[Target]()
        peak = self.tuned.floors[new]
        if before.depths == after.depths:  # As for most functions.
            return [Segment(each, 0, 0) for each in after.depths], peak
        while extra := after.surplus(before):
            missing = before.surplus(after)
            if not (strict or missing):
                extra = {each: count for each, count in extra.items() if each not in before.depths}
            choices = [
                # Callers come first. In a cycle, the order is the one that credits no turn.
                (self._rank[each], each not in self.common, calls is after, each)
                for calls, counts in ((before, missing), (after, extra))
                for each in counts
                if not isinstance(each, Cause) and each != itself and each not in expanded
            ]
            if not choices:
                break
            *_, is_tuned, node = max(choices)
            expanded.add(node)
            if is_tuned:
                peak = max(peak, after.expand(node, extra[node]))
            else:
                before.expand(node, missing[node])
        found = list(_paired(before, after, strict=strict))
        # Within a recursion, the call that seems to be the same may be that of the next turn. Then
        # the plain build has calls left over, which the tuned one makes from the callee.
        left = [each for each in before.surplus(after) if expanded or each not in after.depths]
        for node in self._cyclic.intersection(after.depths) if left else ():
            inner = after.within(node)
            found += [Segment(t, min(before.depths[t]), inner[t]) for t in left if t in inner]
        return found, peak


class _Calls:
    """The calls of open functions that one build makes from one function, by target."""

    def __init__(self, builds: Builds, side: Side, function: int) -> None:
        self._builds, self._side = builds, side
        self.depths = collections.defaultdict[Target, list[int]](list)
        self.counts = collections.Counter[Target]()
        self.unclear = set[Target]()  # Those that a replacement has touched.
        self._functions = collections.defaultdict[Target, set[int]](set)
        self._add(function, 0, 1)

    def surplus(self, other: "_Calls") -> dict[Target, int]:
        return self.counts - other.counts

    def expand(self, node: Node, count: int) -> int:
        """Replaces `count` calls of `node` by its own calls. Returns how deep it gets itself."""
        depths, functions = self.depths[node], sorted(self._functions[node])
        self.counts[node] -= count
        self.unclear.add(node)
        if not self.counts[node]:
            del self.depths[node], self.counts[node]
        for function in functions:
            self.unclear.update(self._add(function, min(depths), count))
            self._add(function, max(depths), 0)
        return max(depths) + max(self._side.floors[each] for each in functions)

    def within(self, node: Node) -> dict[Target, int]:
        """The most in use at each call that `node` makes when it is called from here."""
        inner = [_Calls(self._builds, self._side, each) for each in sorted(self._functions[node])]
        calls = sorted(
            ((max(n), t) for each in inner for t, n in each.depths.items()),
            key=lambda call: call[0],
        )
        return {target: max(self.depths[node]) + depth for depth, target in calls}

    def _add(self, function: int, base: int, count: int) -> list[Target]:
        targets = []
        for callee, depth in self._side.sites(function):
            target: Target = callee
            if not isinstance(callee, Cause):
                if (target := self._side.nodes[callee]) not in self._builds.open:
                    continue
                self._functions[target].add(callee)
            self.depths[target].append(base + depth)
            self.counts[target] += count
            targets.append(target)
        return targets


def _paired(before: _Calls, after: _Calls, *, strict: bool) -> Iterator[Segment]:
    for target in after.depths:
        old, new = before.depths.get(target, []), after.depths[target]
        if not old or (strict and after.counts[target] > before.counts[target]):
            yield Segment(target, None, max(new))
            continue
        if len(old) != len(new):  # Calls at one depth may have been merged.
            old, new = [*{*old}], [*{*new}]
        if len(old) != len(new) or target in before.unclear or target in after.unclear:
            yield Segment(target, min(old), max(new))
        elif target not in UNKNOWN_FRAMES:  # Their floors are compared.
            both = zip(sorted(old), sorted(new), strict=True)
            yield Segment(target, *max(both, key=lambda pair: pair[1] - pair[0]))


def _sides(plain: Image, tuned: Image, pairs: list[tuple[int, int]]) -> tuple[Side, Side]:
    same: dict[tuple[int, int], list[tuple[int, int]]] = {
        (side, function): []
        for side, image in enumerate((plain, tuned))
        for function in image.graph.frames
    }
    for old, new in pairs:
        same[0, old].append((1, new))
        same[1, new].append((0, old))
    nodes: tuple[dict[int, Node], ...] = ({}, {})
    for node, group in enumerate(components(same)):
        for side, function in group:
            nodes[side][function] = node
    return Side(plain, nodes[0]), Side(tuned, nodes[1])
