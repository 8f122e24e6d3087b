"""The worst-case stack depth of each entry point of a linked image."""

import collections
import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.stack import pointers
from compiler_rl.binary.stack.code import Code
from compiler_rl.binary.stack.frames import Cause, Frame, Frames
from compiler_rl.binary.stack.graph import Graph
from compiler_rl.llvm.toolchain import Toolchain

OTHERS = "(through pointers)"  # The entry for all functions that are called in no other way.
_START = "start"
_RESET = 1
_ENTRY_NAME = re.compile("^main$|handler|isr|irq", re.IGNORECASE)


class Link(NamedTuple):
    function: str
    bytes: int  # In use when it calls the next function; for the last, its whole frame.


class Reason(NamedTuple):
    cause: Cause
    function: str

    def __str__(self) -> str:
        return f"{self.cause} in {self.function}"


@dataclasses.dataclass(frozen=True)
class Entry:
    bytes: int
    chain: tuple[Link, ...]  # The deepest, from the entry on. Its bytes add up to `bytes`.
    unbounded: tuple[Reason, ...]  # If there are any, `bytes` covers only the rest.
    # How it is entered, as "start" or "vector 15". Unlike its name, that is so in every build.
    roles: frozenset[str]
    roots: frozenset[int] = dataclasses.field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {
            "bytes": self.bytes,
            "chain": [link._asdict() for link in self.chain],
            "unbounded": [reason._asdict() for reason in self.unbounded],
        }


@dataclasses.dataclass(frozen=True)
class Stacks:
    entries: Mapping[str, Entry]  # By the name of the function, or `OTHERS`.
    _graph: Graph = dataclasses.field(repr=False, compare=False)
    _names: Mapping[int, tuple[str, ...]] = dataclasses.field(repr=False, compare=False)

    @property
    def deepest(self) -> int:
        return max((entry.bytes for entry in self.entries.values()), default=0)

    def counterpart(self, entry: Entry) -> Entry | None:
        """This build's version of another build's `entry`.

        If that build folded several handlers into one, it is the shallowest of them.
        """
        same = (each for each in self.entries.values() if each.roles & entry.roles)
        return min(same, key=lambda each: each.bytes, default=None)

    def too_deep(self, plain: "Stacks", allowed_growth: int) -> set[str]:
        """All names of the functions on any chain that outgrows its entry in `plain` by more than
        `allowed_growth` bytes. An entry that `plain` lacks is held to the deepest that it has."""
        functions = set[int]()
        for entry in self.entries.values():
            before = plain.counterpart(entry)
            limit = (before.bytes if before else plain.deepest) + allowed_growth
            if entry.bytes > limit:
                functions |= self._graph.deeper_than(limit, entry.roots)
        return {name for function in functions for name in self._names[function]}


def analyse(toolchain: Toolchain, image_bytes: bytes) -> Stacks:
    """Raises `InputError` if the image is stripped, is not linked, or is for another machine."""
    code = Code(toolchain, image_bytes)
    with elf.naming_damage():
        vectors = pointers.vectors(code)
        taken = pointers.in_data(code, vectors.place)
    start = code.code_address(code.file.entry)
    roots = [*code.functions, *([start] if code.file.entry and start in code.index else [])]
    graph = Graph(_with_callees(Frames(code, taken), roots))
    names = {function: code.names(function) for function in graph.frames}

    entries: dict[str, Entry] = {}
    roles = _roles(code, graph, start, vectors.handlers)
    for function, its_roles in roles.items():
        # A short handler may have been folded with functions that have nothing to do with it.
        name = min(names[function], key=lambda each: not _ENTRY_NAME.search(each))
        if name in entries:  # Static handlers can have one name.
            name = f"{name} ({its_roles[0]})"
        entries[name] = _entry(graph, names, [function], its_roles)
    for frame in graph.frames.values():
        taken |= code.code_addresses(frame.constants)
    if others := (graph.uncalled() | (taken & code.functions.keys())) - roles.keys():
        entries[OTHERS] = _entry(graph, names, others, [OTHERS])
    return Stacks(entries, graph, names)


def _with_callees(frames: Frames, roots: list[int]) -> dict[int, Frame]:
    """Code without a symbol of its own is only found by a call to it."""
    found: dict[int, Frame] = {}
    pending = list(roots)
    while pending:
        if (function := pending.pop()) not in found:
            found[function] = frames[function]
            pending += found[function].calls
    return found


def _roles(
    code: Code, graph: Graph, start: int, handlers: Mapping[int, int]
) -> dict[int, list[str]]:
    """By function, the ways in which the hardware or the system enters it."""
    roles = collections.defaultdict[int, list[str]](list)
    starts = [start] if start in graph.frames else []
    mains = [address for address, each in code.functions.items() if "main" in each.names]
    reached = graph.reachable([*starts, handlers[_RESET]] if handlers else starts)
    for function in (starts if reached.intersection(mains) else mains or starts)[:1]:
        roles[function].append(_START)
    for number, function in handlers.items():
        roles[function].append(f"vector {number}")
    return roles


def _entry(
    graph: Graph, names: Mapping[int, tuple[str, ...]], roots: Collection[int], roles: list[str]
) -> Entry:
    root = min(roots, key=lambda each: (-graph.depth(each), names[each]))
    chain: list[Link] = []
    for function, size in graph.chain(root):
        if size < 0 and chain:  # An outlined epilogue frees the frame of the function before it.
            chain[-1], size = chain[-1]._replace(bytes=chain[-1].bytes + size), 0
        chain.append(Link(names[function][0], size))
    reasons = set[Reason]()
    for function in graph.reachable(roots):
        causes = graph.frames[function].causes
        if graph.is_recursive(function):
            causes = causes | {Cause.RECURSION}
        reasons.update(Reason(cause, names[function][0]) for cause in causes)
    unbounded = tuple(sorted(reasons))
    return Entry(graph.depth(root), tuple(chain), unbounded, frozenset(roles), frozenset(roots))
