"""A tuned result as one HTML page."""

from pathlib import Path

from compiler_rl.llvm import options
from compiler_rl.reports import report, report_curve, report_html
from compiler_rl.reports.report_html import Html, bar, judged, section, table, tag
from compiler_rl.reports.summary import Summary, Target
from compiler_rl.search.folder import Folder
from compiler_rl.storage import files

_SHOWN = 12  # Of the symbols that shrank most, and as many of those that grew most.


def write(folder: Folder, summary: Summary) -> Path:
    """Returns the page's path, which is among the files that are not committed."""
    title = f"{summary.settings['program']}: tuned for size"
    facts = [f"LLVM {summary.settings['llvm_version']}", *summary.settings.get("triples", ())]
    page = report_html.page(
        title,
        tag("h1", title),
        tag("p", " · ".join(facts)),
        _tiles(summary),
        _levers(summary),
        _curve(summary),
        *map(_target, summary.targets),
        _options(summary),
    )
    output = folder.prepared() / report.FILE_NAME
    files.write_bytes(output, page.encode(errors="backslashreplace"))
    return output


def _tiles(summary: Summary) -> Html:
    saved = sum(summary.levers().values())
    return report_html.tiles(
        [
            (judged(f"{summary.share(saved):z.2%}", saved), "less flash"),
            (f"{summary.settings['default_bytes']:,}", "bytes in the plain build"),
            (f"{summary.settings['tuned_bytes']:,}", "bytes with the result"),
        ]
    )


def _levers(summary: Summary) -> Html:
    if not (levers := summary.levers()):
        return Html()
    largest = max(map(abs, levers.values()))
    rows = [
        [name, f"{saved:,}", judged(bar(f"{summary.share(saved):z.2%}", saved, largest), saved)]
        for name, saved in levers.items()
    ]
    note = "Each is measured by a real link, on top of those above it."
    return section("Gain by lever", note, table(["lever", "bytes", "of the plain build"], rows))


def _curve(summary: Summary) -> Html:
    if not summary.curve:
        return Html()
    points = [(0.0, 0.0, "the plain build")]
    points += [(each.cpu_seconds / 60, each.saved, each.lever) for each in summary.curve]
    note = "The last point is measured. Those before it may be the search's own estimates."
    plot = report_curve.plot(points, "CPU-minutes of search", "plain build", -1, "result")
    return section("Gain against CPU time", note, plot)


def _target(target: Target) -> Html:
    def growth(amount: int) -> Html:
        return judged(f"{amount:+,}", -amount)

    totals = [
        [what, *[target.gcc.get(what, "")] * bool(target.gcc), old, new, growth(change)]
        for what, old, new, change in target.figures()
    ]
    builds = ["GCC", "plain clang"] if target.gcc else ["plain"]
    changes = sorted(target.changes(), key=lambda row: row.flash_growth)
    parts = [table(["bytes of", *builds, "tuned", "change"], totals)]
    for title, rows in (
        ("Shrank most", [row for row in changes if row.flash_growth < 0]),
        ("Grew most", [row for row in reversed(changes) if row.flash_growth > 0]),
    ):
        cells = [
            [tag("code", row.name), f"{row.old_flash:,}", f"{row.new_flash:,}", growth(change)]
            for row in rows[:_SHOWN]
            for change in [row.flash_growth]
        ]
        if cells:
            parts += [tag("h3", title), table(["symbol", "plain", "tuned", "change"], cells)]
    note = "A stack depth with + leaves out recursion, indirect calls or library code."
    return section(target.name, note if target.stacks else "", report_html.join(parts))


def _options(summary: Summary) -> Html:
    is_lto = bool(summary.settings.get("lto"))
    lines = options.describe(*options.stored_as_flags(summary.settings, lto=is_lto))
    note = "These need nothing but clang and lld."
    return section("Whole-build options", note, lines and tag("pre", "\n".join(lines)))
