"""Curves over time, as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_rl.reports.report_html import Html, tag

_WIDTH, _HEIGHT = 960, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 940, 24, 228  # Of the plot.


def draw(validations: Sequence[Mapping[str, Any]], kept_iteration: int | None) -> Html:
    """The gain of each validation over training time, with the default heuristic at zero."""
    points = [
        (v["wall_seconds"] / 60, v["gain"], f"iteration {v['iteration']}") for v in validations
    ]
    kept = [each["iteration"] == kept_iteration for each in validations]
    best = max(range(len(points)), key=lambda index: (kept[index], points[index][1]))
    return plot(points, "minutes of training", "default heuristic", best, "best")


def plot(
    marks: Sequence[tuple[float, float, str]], x_title: str, zero_title: str, chosen: int, why: str
) -> Html:
    """Each mark has its minutes, its gain and a word about it. The `chosen` one stands out."""
    minutes, gains = [each[0] for each in marks], [100 * each[1] for each in marks]
    x_ticks = _ticks(0, max(minutes), 8)
    y_ticks = _ticks(min(0, *gains), max(0, *gains), 5)

    def x(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * value / x_ticks[-1], 1)

    def y(value: float) -> float:
        share = (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return round(_BOTTOM + (_TOP - _BOTTOM) * share, 1)

    parts = [_label(x_title, (_LEFT + _RIGHT) / 2, _HEIGHT - 4, "middle")]
    parts += [_label(f"{tick:g}", x(tick), _BOTTOM + 19, "middle") for tick in x_ticks]
    for tick in y_ticks:
        style = "grid" if tick else "zero"
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick), class_=style))
        parts.append(_label(f"{tick:g}%", _LEFT - 8, y(tick) + 4, "end"))
    parts.append(_label(zero_title, _RIGHT, y(0) - 6, "end"))

    points = [(x(minute), y(gain)) for minute, gain in zip(minutes, gains, strict=True)]
    parts.append(tag("polyline", points=" ".join(f"{left},{top}" for left, top in points)))
    for (_, gain, word), (left, top) in zip(marks, points, strict=True):
        tip = tag("title", f"{word}: {gain:z.2%}")
        parts.append(tag("circle", tip, cx=left, cy=top, r=3))
    left, top = points[chosen]
    parts.append(tag("circle", cx=left, cy=top, r=5, class_="best"))
    anchor = "end" if left > _WIDTH / 2 else "start"
    parts.append(_label(f"{why} {gains[chosen]:.2f}%", left, top - 10, anchor, class_="best"))
    view = f"0 0 {_WIDTH} {_HEIGHT}"
    return tag("svg", *parts, viewBox=view, role="img", aria_label=f"Gain over {x_title}")


def trend(points: Sequence[tuple[float, float]], title: str) -> Html:
    """A low chart of one value over the updates."""
    top, bottom = 24, 96
    values = [value for _, value in points]
    low, *_, high = _ticks(min(0, *values), max(0, *values), 2)
    line = " ".join(
        f"{_LEFT + (_RIGHT - _LEFT) * update / points[-1][0]:.1f},"
        f"{bottom + (top - bottom) * (value - low) / (high - low):.1f}"
        for update, value in points
    )
    parts = [_label(title, _LEFT, top - 9, "start"), tag("polyline", points=line)]
    for value, y in ((low, bottom), (high, top)):
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, class_="grid"))
        parts.append(_label(f"{value:.3g}", _LEFT - 8, y + 4, "end"))
    parts.append(_label(f"update {points[-1][0]:,}", _RIGHT, bottom + 16, "end"))
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {bottom + 22}", role="img", aria_label=title)


def _label(text: str, x: float, y: float, anchor: str, **attributes: str) -> Html:
    return tag("text", text, x=x, y=y, text_anchor=anchor, **attributes)


def _ticks(low: float, high: float, count: int) -> list[float]:
    """About `count` round numbers that span `low` to `high`."""
    if high == low:
        high = low + 1
    least = (high - low) / count
    unit = 10 ** math.floor(math.log10(least))
    step = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= least)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
