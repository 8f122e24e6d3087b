"""The building blocks of the report. Text is escaped unless it is already `Html`."""

import html
from collections.abc import Iterable, Sequence

GENERATOR = '<meta name="generator" content="compiler-rl report">'

_STYLE = """
:root { color-scheme: light dark; --page: #fff; --panel: #f4f6f8; --ink: #1b222b; --soft: #5b6673;
  --rule: #dce1e7; --line: #1f66c9; --good: #11774a; --bad: #bb3a26; }
@media (prefers-color-scheme: dark) { :root { --page: #14181d; --panel: #1d232a; --ink: #e4e8ed;
  --soft: #9aa5b1; --rule: #323b45; --line: #6fabff; --good: #54c690; --bad: #ff8e7a; } }
body { max-width: 62rem; margin: 0 auto; padding: 1.5rem; background: var(--page);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: break-word; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 1.8rem 0 .2rem; font-size: 1.15rem; }
h3 { margin: 1rem 0 .2rem; font-size: .95rem; }
p { margin: .2rem 0 .6rem; color: var(--soft); }
.tiles { display: flex; flex-wrap: wrap; gap: .7rem; margin-top: 1rem; }
.tile { flex: 1 1 9rem; padding: .6rem .9rem; border-radius: 6px; background: var(--panel);
  color: var(--soft); font-size: .85rem; }
.tile b { display: block; color: var(--ink); font-size: 1.55rem; }
.good { color: var(--good); } .bad { color: var(--bad); }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .5rem; border-bottom: 1px solid var(--rule); text-align: right;
  white-space: nowrap; vertical-align: top; }
th { color: var(--soft); font-size: .82rem; font-weight: 500; }
th:first-child, td:first-child { width: 100%; min-width: 7rem; padding-left: 0; text-align: left;
  white-space: normal; overflow-wrap: anywhere; }
code, pre { font: .82rem/1.4 ui-monospace, monospace; }
pre { padding: .6rem; background: var(--panel); white-space: pre-wrap; overflow-wrap: anywhere; }
.bar { display: inline-block; width: 7rem; margin-right: .5rem; text-align: left; }
.bar i { display: inline-block; height: .65rem; border-radius: 2px; background: currentColor; }
.figure { display: inline-block; min-width: 4.2rem; }
summary { margin: .5rem 0; font-weight: 600; cursor: pointer; }
svg { width: 100%; height: auto; } svg text { fill: var(--soft); font-size: 13px; }
svg .grid { stroke: var(--rule); } svg .zero { stroke: var(--soft); stroke-dasharray: 5 4; }
svg polyline { fill: none; stroke: var(--line); stroke-width: 2; stroke-linejoin: round; }
svg circle { fill: var(--line); } svg circle.best { fill: var(--good); }
svg text.best { fill: var(--good); font-weight: 600; }
"""


class Html(str):
    """Markup, as opposed to text."""


def join(parts: Iterable[object]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(str(p)) for p in parts))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An element. Write `class_` for `class`, and `text_anchor` for `text-anchor`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{listed}>{join(children)}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scroll")


def section(title: str, note: str, body: object) -> Html:
    """Nothing, if there is no `body`."""
    return tag("section", tag("h2", title), note and tag("p", note), body) if body else Html()


def tiles(figures: Iterable[tuple[object, str]]) -> Html:
    """Large figures, each with a label."""
    each = (tag("div", tag("b", figure), label, class_="tile") for figure, label in figures)
    return tag("div", *each, class_="tiles")


def judged(text: object, gain: float) -> Html:
    """`text`, coloured by whether `gain` is good or bad news."""
    return tag("span", text, class_="good" if gain > 0 else "bad" if gain < 0 else "")


def bar(text: str, value: float, largest: float) -> Html:
    """`text` beside a bar that is full at `largest`."""
    length = tag("i", style=f"width: {abs(value) / largest if largest else 0:.1%}")
    return join([tag("span", length, class_="bar"), tag("span", text, class_="figure")])


def page(title: str, *body: object) -> str:
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR}'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n{tag('body', *body)}</html>\n"
    )
