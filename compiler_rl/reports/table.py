"""Scores as a text table and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl.problems.problem import Score


def format_rows(rows: Sequence[Mapping[str, str]]) -> str:
    """Aligns `rows` under their keys: the first column to the left, the others to the right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in lines
    )


def format_scores(scores: Sequence[Score]) -> str:
    return format_rows(
        [{"program": s.name, **s.row(), "failed modules": str(len(s.failures))} for s in scores]
    )


def scores_as_json(problem: str, scores: Sequence[Score]) -> dict[str, Any]:
    return {"format_version": 1, "problem": problem, "programs": [s.as_json() for s in scores]}
