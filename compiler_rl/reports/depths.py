"""The stack depth of two builds, entry by entry, as text and as JSON."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from compiler_rl.binary.stack import depth
from compiler_rl.binary.stack.depth import Entry
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.reports import table

_NAMED = 3  # Functions per cause. The JSON has all.
_NAME_WIDTH = 70


class Change(NamedTuple):
    name: str
    old: Entry | None  # None if only the other build has this entry.
    new: Entry | None

    def as_json(self, old_key: str, new_key: str) -> dict[str, Any]:
        return {
            "entry": self.name,
            old_key: self.old and self.old.as_json(),
            new_key: self.new and self.new.as_json(),
        }


def compare(toolchain: Toolchain, old_image: bytes, new_image: bytes) -> list[Change]:
    """Raises `InputError` if either image's depth cannot be computed."""
    old = depth.analyse(toolchain, old_image)
    new = old if new_image == old_image else depth.analyse(toolchain, new_image)
    changes = [Change(name, old.counterpart(entry), entry) for name, entry in new.entries.items()]
    gone = (
        Change(n, entry, None) for n, entry in old.entries.items() if not new.counterpart(entry)
    )
    return [*changes, *gone]


def cell(entry: Entry | None) -> str:
    """The depth, with a plus if it is not a bound."""
    return f"{entry.bytes:,}{'+' if entry.unbounded else ''}" if entry else "-"


def format_changes(program: str, changes: Sequence[Change]) -> str:
    """A table of the default's and the policy's depths, and then the policy's chain and flags."""
    entries = {change.name: change.new for change in changes if change.new}
    if not entries:
        return ""
    chain = max(entries.values(), key=lambda entry: entry.bytes).chain
    mentioned = [reason.function for entry in entries.values() for reason in entry.unbounded]
    mentioned += [change.name for change in changes] + [link.function for link in chain]
    names = {name: text[:_NAME_WIDTH] for name, text in demangle(mentioned).items()}
    depths = [
        {"stack depth": f"{program}: {names[name]}", "default": cell(old), "policy": cell(new)}
        for name, old, new in changes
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
