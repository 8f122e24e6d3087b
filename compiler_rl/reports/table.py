"""Rows as a text table."""

from collections.abc import Mapping, Sequence


def format_rows(rows: Sequence[Mapping[str, str]]) -> str:
    """Aligns `rows` under their keys: the first column to the left, the others to the right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in lines
    )
