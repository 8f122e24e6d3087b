"""The report's tables of scores: one row per program, then what changed most within each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compiler_rl.llvm.demangle import demangle
from compiler_rl.reports.report_html import Html, bar, join, judged, table, tag

Score = Mapping[str, Any]  # A problem's `Score.as_json()`.
Change = Mapping[str, Any]

_ROWS = 10  # Of the changes in each direction.
_NAME_LENGTH = 150  # Template names run to kilobytes; the tooltip has the rest.


def is_size(score: Score) -> bool:
    return "cost_ratio" not in score


def gain(score: Score) -> float:
    return _saving(score, "bytes") if is_size(score) else 1 - score["cost_ratio"]


def summary(scores: Sequence[Score], role: Callable[[str], str]) -> Html:
    """`role` says, of a program's name, whether the policy has seen it."""
    largest = max(abs(gain(score)) for score in scores)
    columns = _size_columns if is_size(scores[0]) else _cost_columns
    rows = [
        {
            "program": score["name"],
            "in this run": role(score["name"]),
            **columns(score, judged(bar(f"{gain(score):z.2%}", gain(score), largest), gain(score))),
        }
        for score in scores
    ]
    headings = list(dict.fromkeys(key for row in rows for key, cell in row.items() if cell))
    return table(headings, ([row.get(key, "") for key in headings] for row in rows))


def changes(scores: Sequence[Score]) -> Html:
    """A folding section per program, of which the first is open."""
    by_function = ("functions", "stack_frames", "new_stack_frames")
    symbols = [c for s in scores for key in by_function for c in s.get(key, ())]
    readable = demangle(change["name"] for change in symbols)
    sections: list[Html] = []
    for score in scores:
        body = (_size_changes if is_size(score) else _cost_changes)(score, readable)
        content = body or tag("p", "Nothing changed.")
        state = {} if sections else {"open": ""}
        sections.append(tag("details", tag("summary", score["name"]), content, **state))
    return join(sections)


def _saving(score: Score, key: str) -> float:
    default = score[f"default_{key}"]
    return 1 - score[f"policy_{key}"] / default if default else 0.0


def _size_columns(score: Score, saved: Html) -> dict[str, str]:
    columns = {
        "default, linked": f"{score['default_bytes']:,}",
        "policy, linked": f"{score['policy_bytes']:,}",
        "saved": saved,
    }
    if score["default_object_bytes"]:
        columns["saved in object sum"] = f"{_saving(score, 'object_bytes'):z.2%}"
    if score.get("own_link"):
        for heading, key in (("flash", "flash_bytes"), ("RAM", "ram_bytes")):
            before, after = score[f"default_{key}"], score[f"policy_{key}"]
            if key == "ram_bytes" or before != score["default_bytes"]:  # Or it is there already.
                columns[heading] = judged(f"{after:,} ({after - before:+,})", before - after)
    return columns


def _cost_columns(score: Score, saved: Html) -> dict[str, str]:
    counts = {"functions": "function_count", "cheaper": "cheaper", "dearer": "dearer"}
    return {
        "cost ratio": f"{score['cost_ratio']:.4f}",
        "saved": saved,
        **{heading: f"{score[key]:,}" for heading, key in counts.items() if key in score},
    }


def _size_changes(score: Score, readable: Mapping[str, str]) -> Html:
    def growth(change: Change) -> int:
        return change["policy_bytes"] - change["default_bytes"]

    parts = []
    for key, title, heading in (
        ("functions", "Functions", "function, as linked"),
        ("modules", "Modules", "object file"),
        ("stack_frames", "Stack frames", "function"),
        ("new_stack_frames", "Stack frames of new functions", "function"),
    ):
        largest = max((abs(growth(change)) for change in score.get(key, ())), default=0)
        for verb, sign in (("shrank", -1), ("grew", 1)):
            rows = [
                [
                    _name(change["name"], readable),
                    f"{change['default_bytes']:,}",
                    f"{change['policy_bytes']:,}",
                    judged(bar(f"{growth(change):+,}", growth(change), largest), -sign),
                ]
                for change in _most(score.get(key, ()), growth, sign)
            ]
            if rows:
                parts.append(tag("h3", f"{title} that {verb} most"))
                parts.append(table([heading, "default", "policy", "change in bytes"], rows))
    return join(parts)


def _cost_changes(score: Score, readable: Mapping[str, str]) -> Html:
    parts = []
    for verb, sign in (("fell", -1), ("rose", 1)):
        rows = [
            [
                join([_name(change["name"], readable), " in ", change["module"]]),
                f"{change['default_cost']:,.1f}",
                f"{change['policy_cost']:,.1f}",
                judged(f"{change['cost_ratio']:.3f}", -sign),
            ]
            for change in _most(score.get("functions", ()), lambda c: c["cost_ratio"] - 1, sign)
        ]
        if rows:
            parts.append(tag("h3", f"Functions whose cost {verb} most"))
            parts.append(table(["function", "default", "policy", "cost ratio"], rows))
    return join(parts)


def _most(listed: Sequence[Change], growth: Callable[[Change], float], sign: int) -> list[Change]:
    """The largest changes in the direction of `sign`."""
    chosen = [change for change in listed if sign * growth(change) > 0]
    return sorted(chosen, key=lambda change: -sign * growth(change))[:_ROWS]


def _name(name: str, readable: Mapping[str, str]) -> Html:
    text = readable.get(name, name)
    if len(text) <= _NAME_LENGTH:
        return tag("code", text, title=name)
    half = _NAME_LENGTH // 2
    return tag("code", f"{text[:half]} … {text[-half:]}", title=f"{text}\n{name}")
