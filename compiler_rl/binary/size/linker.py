"""What the parts of one object add to flash, given what its link does to them."""

import collections
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.size.parts import Part

OUTLINED = "OUTLINED_FUNCTION_"
_SEARCH_TABLE_BYTES = 8  # Per function, in .eh_frame_hdr.
_FOLDING_ROUNDS = 4  # How deep in the call graph two functions may differ by name alone.


class Cost(NamedTuple):
    """What a function or variable adds to the image."""

    size: float  # Those that are folded into one share its bytes equally.
    mergeable: bool = False  # The linker keeps one copy, however many objects define it.
    is_function: bool = True
    pinned: bool = False  # It would stay even if every call of it were inlined.
    twins: tuple[str, ...] = ()  # All that are folded into one with it, itself included.
    references: tuple[str, ...] = ()
    leader: str | None = None  # Of a merged function, the member that its body is named after.


class Linker(NamedTuple):
    """How a link treats what it keeps. The defaults are those of the stand-in link."""

    keeps_frames: bool = True
    keeps_index: bool = True  # The processor's own unwind index, if it has one.
    has_search_table: bool = False
    relocation_bytes: int = 0  # Per address in data, if the loader has to relocate it.
    relaxes: bool = True
    addresses: Mapping[str, int] = {}  # As far as they are known.

    def sizes(self, parts: Mapping[str, Part]) -> dict[str, float]:
        """The bytes of each of `parts`, which the link keeps in this order."""
        sizes: dict[str, float] = {}
        neighbour = None
        for name, part in parts.items():
            size = part.size + part.pointers * self.relocation_bytes
            if part.calls and self.relaxes:
                size -= self._relaxed(name, parts)
            entry = part.entry
            if entry and (self.keeps_frames if entry.is_frame else self.keeps_index):
                size += len(entry.handlers)
                if entry.is_frame:
                    size += entry.size + _SEARCH_TABLE_BYTES * self.has_search_table
                elif entry.inline is None or entry.inline != neighbour:
                    size += entry.size
                neighbour = entry.inline
            sizes[name] = size
        return sizes

    def _relaxed(self, name: str, parts: Mapping[str, Part]) -> int:
        saved = 0
        for call in parts[name].calls:
            distance = None
            if name in self.addresses and call.callee in self.addresses:
                distance = self.addresses[call.callee] - self.addresses[name] - call.offset
            elif call.callee in parts:
                distance = parts[call.callee].offset - parts[name].offset - call.offset
            saved += call.saving(distance)
        return saved


def reachable(parts: Mapping[str, Part], roots: Iterable[str]) -> dict[str, Part]:
    """The parts that garbage collection keeps for the sake of `roots`, in their order."""
    kept = set(roots) & parts.keys()
    waiting, sections = list(kept), set[tuple[str, ...]]()
    while waiting:
        part = parts[waiting.pop()]
        # A call within a section needs no relocation, so `references` may lack it.
        mates = () if part.section_mates[:1] in sections else part.section_mates
        sections.add(mates[:1])
        found = (parts.keys() & (*part.references, *mates)) - kept
        kept |= found
        waiting += found
    return {name: part for name, part in parts.items() if name in kept}


def identical(parts: Mapping[str, Part]) -> list[list[str]]:
    """The groups of functions with the same code, which call the same or identical functions.

    lld does not fold a function that has an exception table.
    """
    by_shape = collections.defaultdict(list)
    for name, part in parts.items():
        has_handlers = part.entry and part.entry.handlers and part.entry.is_frame
        if part.is_function and not part.section_mates and not has_handlers:
            by_shape[part.shape].append(name)
    alike = [name for names in by_shape.values() if len(names) > 1 for name in names]
    first: dict[str, str] = {}
    for _ in range(_FOLDING_ROUNDS):
        groups = collections.defaultdict(list)
        for name in alike:
            targets = tuple(first.get(each, each) for each in parts[name].references)
            groups[parts[name].shape, targets].append(name)
        first = {name: names[0] for names in groups.values() for name in names}
    return [names for names in groups.values() if len(names) > 1]


def costs(
    parts: Mapping[str, Part],
    sizes: Mapping[str, float],
    pinned: Iterable[str] = (),
    twins: Mapping[str, tuple[str, ...]] | None = None,
) -> dict[str, Cost]:
    """`sizes` as costs. The outliner's functions have no lasting names, so their callers pay."""
    sizes = dict(sizes)
    references = {name: set(part.references) for name, part in parts.items()}
    outlined = [name for name in parts if name.startswith(OUTLINED)]
    callers = collections.defaultdict[str, list[str]](list)
    for name, part in parts.items() if outlined else ():
        for target in part.references:
            if target.startswith(OUTLINED):
                callers[target].append(name)
    for name in outlined:
        payers = _expanded(callers, name)
        for payer in payers:
            sizes[payer] += sizes[name] / len(payers)
            references[payer] |= references[name]
    pinned = set(pinned)
    found = {
        name: Cost(
            sizes[name],
            part.binding == elf.WEAK,
            part.is_function,
            name in pinned,
            twins.get(name, ()) if twins else (),
            tuple(sorted(each for each in references[name] if not each.startswith(OUTLINED))),
        )
        for name, part in parts.items()
        if not name.startswith(OUTLINED)
    }
    bodies = {name: part.members for name, part in parts.items() if part.members}
    return _among_members(found, bodies) if bodies else found


def _among_members(
    found: Mapping[str, Cost], bodies: Mapping[str, tuple[str, ...]]
) -> dict[str, Cost]:
    """The members of a merged body share its bytes as twins do, and each pays for its own thunk."""
    shared = {}
    for name, cost in found.items():
        twins = sorted({each for twin in cost.twins for each in bodies.get(twin, [twin])})
        # A call of a body no longer tells which member it meant.
        references = sorted({bodies.get(each, [each])[0] for each in cost.references})
        shared[name] = cost._replace(twins=tuple(twins), references=tuple(references))
    for name, members in bodies.items():
        body = shared.pop(name)
        for member in members:
            thunk = shared.get(member, Cost(0))
            shared[member] = body._replace(
                size=thunk.size + body.size / len(members),
                pinned=thunk.pinned or body.pinned,
                twins=body.twins or members,
                leader=members[0],
            )
    return shared


def _expanded(callers: Mapping[str, list[str]], outlined: str) -> list[str]:
    """The real functions that call `outlined`, once per call, directly or through others."""
    return [
        payer
        for caller in callers[outlined]
        for payer in (_expanded(callers, caller) if caller.startswith(OUTLINED) else [caller])
    ]


def in_tables(parts: Mapping[str, Part]) -> set[str]:
    """What virtual tables and other data point to."""
    return {name for part in parts.values() if not part.is_function for name in part.references}
