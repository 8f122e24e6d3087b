"""What a tuned folder holds: the gain by lever, and each target before and after."""

import contextlib
import itertools
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from compiler_rl.binary.elf import Elf
from compiler_rl.binary.regions import filling_heaps
from compiler_rl.errors import InputError
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.policy.earlier import levers as earlier_levers
from compiler_rl.reports import depths, symbol_sizes, table
from compiler_rl.reports.diff_formats import HEAP, region_label
from compiler_rl.search.folder import GCC, PLAIN, TUNED, Folder
from compiler_rl.search.state import Point


class Target(NamedTuple):
    name: str
    plain: Elf
    tuned: Elf
    stacks: depths.Comparison | None  # None if the depth cannot be computed.
    regions: Sequence[Sequence[Any]] = ()  # Each one's name, its two uses and its length.
    gcc: Mapping[str, str] = {}  # The figures of GCC's image, if the build is for that.

    def figures(self) -> list[tuple[str, str, str, int]]:
        """What is measured, its value before and after, and the growth."""
        heaps = [each.size for each in filling_heaps(self.plain, self.tuned) or ()]
        was, now = heaps or (0, 0)
        pairs = {
            "flash": (self.plain.sizes().flash, self.tuned.sizes().flash),
            "RAM": (self.plain.ram_bytes() - was, self.tuned.ram_bytes() - now),
            **({HEAP: (was, now)} if heaps else {}),
            **{region_label(name, length): (a, b) for name, a, b, length in self.regions},
        }
        rows = [(name, f"{a:,}", f"{b:,}", b - a) for name, (a, b) in pairs.items()]
        for label, old, new, both in self.stacks.rows() if self.stacks else ():
            if both and any(both):
                rows.append((label, old, new, both[1] - both[0]))
        return rows

    def changes(self) -> list[symbol_sizes.Row]:
        return [row for row in symbol_sizes.compare(self.plain, self.tuned) if row.flash_growth]


class Summary(NamedTuple):
    settings: Mapping[str, Any]
    # These two are empty where only the committed files are there.
    targets: Sequence[Target]
    curve: Sequence[Point]

    def levers(self) -> dict[str, int]:
        """The bytes that each saves on top of those before it."""
        settings = earlier_levers.upgraded(self.settings)
        names = settings.get("levers", ())  # Up to the last that saved anything.
        sizes = [settings[f"{name}_bytes"] for name in ("default", *names[:-1], "tuned")]
        return dict(zip(names, (a - b for a, b in itertools.pairwise(sizes)), strict=False))

    def share(self, saved: int) -> float:
        return saved / max(self.settings["default_bytes"], 1)


def read(folder: Folder, toolchain: Toolchain) -> Summary:
    stored = folder.load_policy()
    if not stored or "tuned_bytes" not in stored.metadata:
        raise InputError(f"{folder.path} holds no result for size. Run `compiler-rl shrink` first.")
    targets = []
    for number, name in enumerate(str(stored.metadata["program"]).split(" + ")):
        paths = [folder.image(kind, number) for kind in (PLAIN, TUNED)]
        if all(path.exists() for path in paths):
            plain, tuned = (path.read_bytes() for path in paths)
            regions = [row[1:] for row in stored.metadata.get("regions", ()) if row[0] == number]
            found = target(toolchain, name, plain, tuned)._replace(regions=regions)
            if (path := folder.image(GCC, number)).exists():
                figures = target(toolchain, name, path.read_bytes(), tuned).figures()
                found = found._replace(gcc={what: value for what, value, *_ in figures})
            targets.append(found)
    if sum(each.tuned.sizes().flash for each in targets) != stored.metadata["tuned_bytes"]:
        targets = []  # Git has brought another result since.
    return Summary(stored.metadata, targets, folder.load_state().curve if targets else ())


def target(toolchain: Toolchain, name: str, plain: bytes, tuned: bytes) -> Target:
    stacks = None
    with contextlib.suppress(InputError):  # It is for a machine that cannot be followed.
        stacks = depths.compare(toolchain, plain, tuned)
    return Target(name, Elf(plain), Elf(tuned), stacks)


def rows_of(one: Target) -> list[dict[str, str]]:
    return [
        {
            one.name: what,
            **({"GCC": one.gcc.get(what, "")} if one.gcc else {}),
            "plain clang" if one.gcc else "plain": before,
            "tuned": after,
            "change": f"{growth:+,}",
        }
        for what, before, after, growth in one.figures()
    ]


def table_of(one: Target) -> str:
    return table.format_rows(rows_of(one))


def _against_gcc(one: Target) -> list[str]:
    def number(cell: str) -> int:
        return int(re.sub(r"\D", "", cell) or 0)

    gain = 1 - one.tuned.sizes().flash / number(one.gcc["flash"])
    lines = [f"{one.name} is {abs(gain):.2%} {'smaller' if gain >= 0 else 'LARGER'} than with GCC."]
    return lines + [
        f"The {what} is deeper than with GCC, so see that it has room."
        for what, _, after, _ in one.figures()
        if what.startswith("stack of") and 0 < number(one.gcc.get(what, "")) < number(after)
    ]


def checks_line(checked: Sequence[str]) -> str:
    return textwrap.fill(f"Checked: {'; '.join(checked)}.", 100, subsequent_indent="  ")


def describe(summary: Summary, *, has_fit: bool = False) -> str:
    parts = list(map(table_of, summary.targets))
    levers = summary.levers()
    shares = ", ".join(f"{name} {summary.share(saved):z.2%}" for name, saved in levers.items())
    total = f"Flash is {summary.share(sum(levers.values())):z.2%} smaller"
    parts.append(f"{total}: {shares}." if shares else f"{total}.")
    for each in (one for one in summary.targets if one.gcc):
        parts[-1] += "".join(f"\n{line}" for line in _against_gcc(each))
    if counts := summary.settings.get("run_time"):
        plain, tuned = counts
        parts[-1] += (
            f"\nRun time changes by {tuned / plain - 1:+z.2%}: {plain:,.10g} -> {tuned:,.10g}."
        )
    if any(each.stacks and not each.stacks.is_bounded() for each in summary.targets):
        parts[-1] += "\nA depth with + leaves out recursion, indirect calls or library code."
    if checked := summary.settings.get("checked"):
        parts[-1] += f"\n{checks_line(checked)}"
    if summary.settings.get("plain"):
        cause = "Nothing was found that passes every check"
        parts[-1] += f"\n{'It fits' if has_fit else cause}, so the build stays as it is."
    return "\n\n".join(parts)
