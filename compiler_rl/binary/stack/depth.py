"""The worst-case stack depth of each entry point of a linked image."""

import collections
import dataclasses
import fnmatch
import functools
import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.stack import pointers
from compiler_rl.binary.stack.code import Code, Name
from compiler_rl.binary.stack.frames import Cause, Frames
from compiler_rl.binary.stack.graph import Graph
from compiler_rl.binary.stack.growth import Growth
from compiler_rl.binary.stack.hints import Finder, Hints, with_targets
from compiler_rl.binary.stack.matching import Image
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.toolchain import Toolchain

_START = "start"
_RESET = 1
_MOST_RECORDED = 200  # Entries in a summary.
_FIGURES = (
    "the stack of {}",
    "the stack of {} at an indirect call",
    "one turn of a recursion under {}",
)
_TASK_NAME = re.compile("task|thread", re.IGNORECASE)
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
    """A function that can be entered from outside or through a pointer."""

    function: int  # Its address.
    # How the hardware or the system enters it, as "start" or "vector 15". Empty for the others.
    roles: tuple[str, ...]
    _image: Image = dataclasses.field(repr=False, compare=False)
    _others: Collection[int] = dataclasses.field(default=(), repr=False)  # That it stands for.

    @property
    def bytes(self) -> int:
        return self._image.graph.depth(self.function)

    @property
    def figures(self) -> list[int]:
        """In the order of `_FIGURES`."""
        graph = self._image.graph
        return [self.bytes, graph.at_indirect_call(self.function), graph.turn(self.function)]

    @property
    def chain(self) -> tuple[Link, ...]:
        """The deepest, from the entry on. Its bytes add up to `bytes`."""
        chain: list[Link] = []
        for function, size in self._image.graph.chain(self.function):
            if size < 0 and chain:  # An outlined epilogue frees the frame of the function before.
                chain[-1], size = chain[-1]._replace(bytes=chain[-1].bytes + size), 0
            chain.append(Link(self._image.names[function][0].source, size))
        return tuple(chain)

    @functools.cached_property
    def unbounded(self) -> tuple[Reason, ...]:
        """If there are any, `bytes` covers only the rest."""
        graph, reasons = self._image.graph, set[Reason]()
        for function in graph.reachable([self.function, *self._others]):
            causes = graph.frames[function].causes
            if graph.is_recursive(function) and not graph.is_limited(function):
                causes = causes | {Cause.RECURSION}
            reasons.update(Reason(each, self._image.names[function][0].source) for each in causes)
        return tuple(sorted(reasons))

    @property
    def is_task(self) -> bool:
        """By its name, or because only a pointer leads to it and it never returns."""
        image = self._image
        if any(_TASK_NAME.search(each.source) for each in image.names[self.function]):
            return self.function in image.pointed_to
        frames, own = image.graph.frames, image.graph.frames[self.function]

        def freed(callee: int | Cause) -> int:
            """By an epilogue that the function shares with others."""
            part = frames[callee] if isinstance(callee, int) and callee in image.fragments else None
            return min(0, part.left or 0, *part.calls.values()) if part else 0

        returns = own.left is not None or any(n + freed(each) <= 0 for each, n in own.sites)
        return self.function in image.pointed_to and bool(self.bytes) and not returns

    def as_json(self) -> dict[str, Any]:
        return {
            "bytes": self.bytes,
            "chain": [link._asdict() for link in self.chain],
            "unbounded": [reason._asdict() for reason in self.unbounded],
        }


@dataclasses.dataclass(frozen=True)
class Stacks:
    entries: Mapping[str, Entry]  # By name. Those with roles come first, and then the deepest.
    image: Image = dataclasses.field(repr=False, compare=False)
    # The functions that each hint or wanted name matches.
    named: Mapping[str, Collection[int]] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def deepest(self) -> int:
        return max((entry.bytes for entry in self.entries.values()), default=0)

    def others(self) -> Entry | None:
        """The deepest entry without a role, with the reasons of all such entries."""
        functions = [each.function for each in self.entries.values() if not each.roles]
        return Entry(functions[0], (), self.image, functions) if functions else None

    def too_deep(self, plain: "Stacks", allowed_growth: int, per_turn: int = 0) -> set[str]:
        """All names of the functions whose change lets a stack outgrow that of `plain`.

        It may grow by `allowed_growth` bytes, and by `per_turn` more for each turn of a recursion.
        """
        blamed = Growth(plain.image, self.image, allowed_growth, per_turn).blamed
        return {name.source for function in blamed for name in self.image.names[function]}

    def summary(self) -> dict[str, list[int]]:
        """By entry, its depth, the most in use at an indirect call, and its costliest turn."""
        first = itertools.islice(self.entries.items(), _MOST_RECORDED)
        return {name: entry.figures for name, entry in first}

    def outgrown(self, summary: Mapping[str, Sequence[int]]) -> list[str]:
        """A phrase for each entry that needs more than in `summary`, which another build gave.

        An entry that is not recorded is held to the most that any recorded one needs.
        """
        most = [max(column) for column in zip(*summary.values(), strict=True)]
        phrases = []
        for name, entry in self.entries.items():
            rows = zip(_FIGURES, summary.get(name, most), entry.figures, strict=False)
            phrases += [
                f"{what.format(name)} grew from {old:,} to {new:,} bytes"
                for what, old, new in rows
                if new > old
            ][:1]
        return phrases


def analyse(
    toolchain: Toolchain,
    image_bytes: bytes,
    hints: Hints | None = None,
    wanted: Collection[str] = (),
) -> Stacks:
    """Raises `InputError` if the image is stripped, is not linked, or is for another machine.

    The functions that `wanted` names count as entries.
    """
    code = Code(toolchain, image_bytes)
    with elf.naming_damage():
        vectors = pointers.vectors(code)
        taken = pointers.in_data(code, vectors.place)
    start = code.code_address(code.file.entry)
    roots = [*code.functions, *([start] if code.file.entry and start in code.index else [])]
    frames = Frames(code, taken)
    graph = Graph(frames.reached_from(roots))
    names = {function: code.names(function) for function in graph.frames}
    for frame in graph.frames.values():
        taken |= code.code_addresses(frame.constants)
    exported = code.file.exported_names()
    if not code.file.entry:  # A library that is linked to be measured. Anything may be called.
        exported |= {each.name for each in code.file.symbols if each.binding != elf.LOCAL}
    taken.update(f for f, its in names.items() if any(each.symbol in exported for each in its))
    roles = _roles(code, graph, start, vectors.handlers)
    fragments = frozenset(filter(frames.is_fragment, graph.frames))
    find, given = _finder(names), hints or Hints()
    if given.patterns:
        limits = {f: n for pattern, n in given.recursions.items() for f in find(pattern)}
        graph = Graph(with_targets(graph.frames, given, find, fragments), limits)
    named = {pattern: find(pattern) for pattern in (*given.patterns, *wanted)}
    taken.update(*(named[each] for each in wanted))
    image = Image(
        graph,
        names,
        fragments,
        roles={role: function for function, its in roles.items() for role in its},
        uncalled=frozenset(graph.uncalled() - fragments),
        pointed_to=frozenset((taken & code.functions.keys()) - fragments),
    )
    return Stacks(_entries(image, roles), image, named)


def _finder(names: Mapping[int, Sequence[Name]]) -> Finder:
    """A pattern matches a symbol, or a C++ name without its parameters."""

    @functools.cache
    def readable() -> dict[str, str]:
        return demangle((each.source for own in names.values() for each in own), parameters=False)

    def find(pattern: str) -> list[int]:
        matches = re.compile(fnmatch.translate(pattern)).match
        return [
            function
            for function, own in names.items()
            if any(matches(each.source) or matches(readable()[each.source]) for each in own)
        ]

    return find


def _entries(image: Image, roles: Mapping[int, list[str]]) -> dict[str, Entry]:
    others = sorted((image.uncalled | image.pointed_to) - roles.keys())
    entries: dict[str, Entry] = {}
    for function in (*roles, *others):
        # A short handler may have been folded with functions that have nothing to do with it.
        names = (each.source for each in image.names[function])
        name = first = min(names, key=lambda each: not _ENTRY_NAME.search(each))
        numbers = itertools.count(2)
        while name in entries:  # Static functions can have one name.
            name = f"{first} ({roles[function][0] if function in roles else next(numbers)})"
        entries[name] = Entry(function, tuple(roles.get(function, ())), image)
    order = sorted(entries.items(), key=lambda item: -math.inf if item[1].roles else -item[1].bytes)
    return dict(order)


def _roles(
    code: Code, graph: Graph, start: int, handlers: Mapping[int, int]
) -> dict[int, list[str]]:
    """By function, the ways in which the hardware or the system enters it."""
    roles = collections.defaultdict[int, list[str]](list)
    starts = [start] if start in graph.frames else []
    mains = [f for f, each in code.functions.items() if any(n.source == "main" for n in each.names)]
    reached = graph.reachable([*starts, handlers[_RESET]] if handlers else starts)
    for function in (starts if reached.intersection(mains) else mains or starts)[:1]:
        roles[function].append(_START)
    for number, function in handlers.items():
        roles[function].append(f"vector {number}")
    return roles
