"""The stack depth of two builds, entry by entry, as text and as JSON."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from compiler_rl.binary.stack import depth, matching
from compiler_rl.binary.stack.depth import Entry, Stacks
from compiler_rl.binary.stack.frames import Cause
from compiler_rl.binary.stack.growth import Growth
from compiler_rl.binary.stack.hints import Hints
from compiler_rl.errors import InputError
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.reports import table

_OTHERS = "(through pointers)"  # In JSON, the deepest of the entries that have no role.
_DEEPEST = 3  # Entries without a role that are shown although they have not grown.
_RISES = 5  # The JSON has all.
_NAMED = 3  # Functions per cause. The JSON has all.
_NAME_WIDTH = 70
_PLACES = {
    Cause.RECURSION: "per turn of its recursion",
    Cause.INDIRECT_CALL: "at an indirect call",
    Cause.OUTSIDE_CALL: "at a call outside the image",
    Cause.DYNAMIC_FRAME: "besides an alloca",
    Cause.UNDECODED: "at an unknown instruction",
    None: "at a call of unbounded depth",
}


class Change(NamedTuple):
    name: str
    old: Entry | None  # None if only the other build has this entry.
    new: Entry | None

    @property
    def growth(self) -> int:
        return self.new.bytes - self.old.bytes if self.old and self.new else 0

    @property
    def has_role(self) -> bool:
        return any(each and each.roles for each in (self.old, self.new))


class Rise(NamedTuple):
    """Growth that an entry's depth may not show, because what follows it is not bounded."""

    function: str
    place: str
    old: int | None
    new: int


class Row(NamedTuple):
    label: str
    old: str
    new: str
    bytes: tuple[int, int] | None  # None if only one build has the figure.


@dataclasses.dataclass(frozen=True)
class Comparison:
    changes: Sequence[Change]  # Of every entry.
    others: Change
    rises: Sequence[Rise]  # The largest first.
    wanted: Mapping[str, Sequence[Entry]]  # Of the new build, by the name that was asked for.

    def shown(self) -> list[Change]:
        """The start, the handlers, the tasks, the deepest few of the others, and all that grew."""
        wanted = [entry for own in self.wanted.values() for entry in own]
        others = [
            each.name for each in self.changes if each.new and each.new.bytes and not each.has_role
        ]
        return [
            each
            for each in self.changes
            if each.has_role
            or each.growth > 0
            or each.name in others[:_DEEPEST]
            or (each.new and (each.new.is_task or each.new in wanted))
        ]

    def is_bounded(self) -> bool:
        """Whether no depth that is shown has a plus."""
        return not any(each and each.unbounded for _, *both in self.shown() for each in both)

    def rows(self, quote: Callable[[str], str] = lambda name: name[:_NAME_WIDTH]) -> list[Row]:
        shown, rises = self.shown(), self.rises[:_RISES]
        names = demangle([*(each.name for each in shown), *(each.function for each in rises)])
        rows = [
            Row(
                f"stack of {quote(names[name])}",
                _cell(old),
                _cell(new),
                (old.bytes, new.bytes) if old and new else None,
            )
            for name, old, new in shown
        ]
        for function, place, old_bytes, new_bytes in rises:
            label = f"frame of {quote(names[function])} {place}"
            if old_bytes is None:
                rows.append(Row(label, "-", f"{new_bytes:,}", None))
            else:
                rows.append(Row(label, f"{old_bytes:,}", f"{new_bytes:,}", (old_bytes, new_bytes)))
        if more := len(self.rises) - len(rises):
            rows.append(Row(f"and {more:,} more such frames", "", "", None))
        return rows

    def as_json(self, old_key: str, new_key: str) -> dict[str, Any]:
        whole = [each for each in self.changes if each.has_role]
        whole += [self.others] if self.others.old or self.others.new else []
        return {
            "stack_depths": [
                {"entry": name, old_key: old and old.as_json(), new_key: new and new.as_json()}
                for name, old, new in whole
            ],
            "stack_entries": [
                {"entry": name, old_key: old and old.bytes, new_key: new and new.bytes}
                for name, old, new in self.changes
            ],
            "stack_rises": [
                {"function": function, "place": place, old_key: old, new_key: new}
                for function, place, old, new in self.rises
            ],
        }


def compare(
    toolchain: Toolchain,
    old_image: bytes,
    new_image: bytes,
    hints: Hints | None = None,
    wanted: Sequence[str] = (),
) -> Comparison:
    """Raises `InputError` if either image's depth cannot be computed, or a name is unknown."""
    old = depth.analyse(toolchain, old_image, hints, wanted)
    new = old if new_image == old_image else depth.analyse(toolchain, new_image, hints, wanted)
    for name, found in new.named.items():
        if not (found or (old.named[name] and name not in wanted)):
            raise InputError(
                f"The new image has no function {name}. Correct the name, or if it has been "
                "inlined, give that of its caller."
            )
    rises = [
        Rise(new.image.names[function][0].source, _PLACES[cause], before, after)
        for function, cause, before, after in Growth(old.image, new.image, 0, 0).rises
    ]
    rises.sort(key=lambda each: (each.old is None, (each.old or 0) - each.new, each.function))
    entries = new.entries.values()
    named = {name: [e for e in entries if e.function in new.named[name]] for name in wanted}
    others = Change(_OTHERS, old.others(), new.others())
    return Comparison(list(_changes(old, new)), others, rises, named)


def _changes(old: Stacks, new: Stacks) -> Iterator[Change]:
    entries = {entry.function: entry for entry in old.entries.values()}
    same, kept = collections.defaultdict[int, list[Entry]](list), set[int]()
    for before, after in sorted(matching.pairs(old.image, new.image)):
        same[after].append(entries.get(before) or Entry(before, (), old.image))
        kept.add(before)
    for name, entry in new.entries.items():
        # If the new build has folded several into one, the shallowest of them has grown most.
        found = [each for each in same[entry.function] if each.function in entries]
        yield Change(name, min(found or same[entry.function], key=_bytes, default=None), entry)
    yield from (
        Change(n, each, None) for n, each in old.entries.items() if each.function not in kept
    )


def _bytes(entry: Entry) -> int:
    return entry.bytes


def _cell(entry: Entry | None) -> str:
    """The depth, with a plus if it is not a bound."""
    return f"{entry.bytes:,}{'+' if entry.unbounded else ''}" if entry else "-"


def format_changes(program: str, comparison: Comparison) -> str:
    """A table of the default's and the policy's depths, and then the policy's chain and flags."""
    entries = {change.name: change.new for change in comparison.shown() if change.new}
    if not entries:
        return ""
    chain = max(entries.values(), key=_bytes).chain
    mentioned = [reason.function for entry in entries.values() for reason in entry.unbounded]
    mentioned += [*entries, *(link.function for link in chain)]
    names = {name: text[:_NAME_WIDTH] for name, text in demangle(mentioned).items()}
    depths = [
        {program: row.label, "default": row.old, "policy": row.new} for row in comparison.rows()
    ]
    links = [
        {"deepest chain with the policy": names[link.function], "bytes": f"{link.bytes:,}"}
        for link in chain
    ]
    parts = [table.format_rows(depths), table.format_rows(links)]
    if flags := [line for name in entries for line in _flags(name, entries[name], names)]:
        parts.append("\n".join(["A depth with + is not a bound, because of:", *flags]))
    return "\n\n".join(parts)


def _flags(name: str, entry: Entry, names: Mapping[str, str]) -> Iterator[str]:
    by_cause = collections.defaultdict(list)
    for reason in entry.unbounded:
        by_cause[reason.cause].append(names[reason.function])
    for cause, functions in by_cause.items():
        more = f" and {len(functions) - _NAMED} more" if len(functions) > _NAMED else ""
        yield f"  {names[name]}: {cause} in {', '.join(functions[:_NAMED])}{more}"
