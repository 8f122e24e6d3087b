"""The difference between two images as a text table, as Markdown and as JSON."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping, Sequence

from compiler_rl.reports import table
from compiler_rl.reports.diff import Difference
from compiler_rl.reports.symbol_sizes import Kind, Row

FORMAT_VERSION = 1
HEAP = "heap, which fills the rest"
_SHOWN = 30  # Rows. One more sums up the others, and the JSON has all.
_TEXT_WIDTH, _MARKDOWN_WIDTH = 70, 200  # Of a name. A pull request's comment has a limit too.
_UNBOUNDED = (
    "A stack depth with + is not a bound, because of recursion, indirect calls, alloca or code "
    "outside the image. `--format json` names the functions, and --stack_hints can bound them."
)

Rows = Sequence[Mapping[str, str]]
Quote = Callable[[str], str]


def as_table(difference: Difference, excesses: Sequence[str]) -> str:
    """Without `excesses`, which go to the same terminal as the command's error."""
    tables = _tables(difference, lambda name: _printable(name, _TEXT_WIDTH))
    return "\n\n".join([*map(table.format_rows, tables), *_notes(difference)])


def as_markdown(difference: Difference, excesses: Sequence[str]) -> str:
    over = [f"**Over budget.** {each}" for each in excesses]
    tables = map(_markdown_table, _tables(difference, _code_span))
    return "\n\n".join([*over, *tables, *_notes(difference)])


def as_json(difference: Difference, excesses: Sequence[str]) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "old": difference.old._asdict(),
        "new": difference.new._asdict(),
        "heap": difference.heaps and dict(zip(("old", "new"), difference.heaps, strict=True)),
        "regions": [
            {"name": name, "old": old.used, "new": new.used, "length": new.length}
            for name, (old, new) in difference.regions.items()
        ],
        "symbols": [dataclasses.asdict(row) for row in difference.rows],
        **(difference.stacks.as_json("old", "new") if difference.stacks else {"stack_depths": []}),
        "notes": list(difference.notes),
        "over_budget": list(excesses),
    }
    return json.dumps(document, indent=2)


FORMATS = {"table": as_table, "json": as_json, "markdown": as_markdown}


def region_label(name: str, length: int) -> str:
    return f"region {name}, of {length:,}"


def _tables(difference: Difference, quote: Quote) -> list[Rows]:
    return [rows for rows in (_totals(difference, quote), _symbols(difference, quote)) if rows]


def _totals(difference: Difference, quote: Quote) -> Rows:
    old, new = difference.old, difference.new
    sizes = {"flash": (old.flash, new.flash), "RAM": (old.ram, new.ram)}
    if difference.heaps:
        sizes[HEAP] = difference.heaps
    for name, (was, now) in difference.regions.items():
        sizes[region_label(quote(name), now.length)] = was.used, now.used
    rows = [
        {"bytes": name, "old": f"{before:,}", "new": f"{after:,}", "change": _change(before, after)}
        for name, (before, after) in sizes.items()
    ]
    for label, before, after, both in difference.stacks.rows(quote) if difference.stacks else ():
        change = _change(*both) if both else ""
        rows.append({"bytes": label, "old": before, "new": after, "change": change})
    return rows


def _symbols(difference: Difference, quote: Quote) -> Rows:
    shown, others = difference.rows[:_SHOWN], difference.rows[_SHOWN:]
    rows = [_sum(_label(row, quote), [row]) for row in shown]
    if others:
        rows.append(_sum(f"{len(others):,} more", others))
    rows += [_sum("all that changed", difference.rows)] * bool(rows)
    return [{difference.group_by: row.pop("symbol"), **row} for row in rows]


def _label(row: Row, quote: Quote) -> str:
    return f"{quote(row.name)}, in no symbol" if row.kind == Kind.SECTION else quote(row.name)


def _sum(label: str, rows: Sequence[Row]) -> dict[str, str]:
    return {
        "symbol": label,
        "old flash": f"{sum(row.old_flash for row in rows):,}",
        "new flash": f"{sum(row.new_flash for row in rows):,}",
        "flash change": _signed(sum(row.flash_growth for row in rows)),
        "RAM change": _signed(sum(row.ram_growth for row in rows)),
    }


def _notes(difference: Difference) -> list[str]:
    notes = [*difference.notes]
    if not difference.rows:
        notes.append("Nothing changed in size.")
    if difference.stacks and not difference.stacks.is_bounded():
        notes.append(_UNBOUNDED)
    return notes


def _change(old: int, new: int) -> str:
    return f"{new - old:+,} ({new / old - 1:+.2%})" if old and new != old else _signed(new - old)


def _signed(number: int) -> str:
    return f"{number:+,}" if number else "0"


def _printable(name: str, width: int) -> str:
    """A symbol may hold any character, also a line break or a terminal's escape."""
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _code_span(name: str) -> str:
    """In a code span, HTML, links and @mentions are text. Only a pipe would still end the cell."""
    text = _printable(name, _MARKDOWN_WIDTH).replace("|", r"\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _markdown_table(rows: Rows) -> str:
    headings = list(rows[0])
    lines = [headings, ["---", *["---:"] * (len(headings) - 1)], *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
