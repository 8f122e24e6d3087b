"""`decisions.txt`, the result of `tune` as sorted text. docs/tune.md describes the format.

The launcher reads its settings for every compile, so nothing here needs NumPy.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from compiler_rl.errors import InputError
from compiler_rl.llvm.symbols import DEVIRTUALISED
from compiler_rl.policy.objectives import SPEED

FILE_NAME = "decisions.txt"
VERSION = 4  # Version 3 has no premises or merges. Version 1 is earlier/tuned.py's archive.
_FIRST_VERSION = 3
COMPILE, LINK = "compile", "link"
ANY_SOURCE = ANY_FUNCTION = "*"
# How far a function may differ from those that it is merged with. Each allows those before it.
LEEWAYS = ("none", "equal", "constants", "callees")

_HEADING = "# Tuned by compiler-rl. Commit this folder; `compiler-rl shrink` refreshes it."
_STEP = r"(pass|skip|run):\S+|set:\S+=\S+|attr:(min|opt)size|(order|tweak):\d{1,18}"
_ROWS = {
    "[modules]": ("STAGE SOURCE COUNT", r"(compile|link(:\S+)?) \S+ \d{1,9}"),
    "[calls]": ("STAGE SOURCE CALLER CALLEE ANSWERS", r"(compile|link) \S+ \S+ \S+ [01-]+"),
    "[premises]": ("STAGE CALLEE USES INSTRUCTIONS STACK", r"(compile|link) \S+( \d{1,18}){3}"),
    "[merges]": ("FUNCTION LEEWAY", rf"\S+ ({'|'.join(LEEWAYS)})"),
    "[recipes]": (
        "FUNCTION STEP...",
        rf"\S+( ({_STEP}))+",
    ),
}
_KEY_WORDS = {"[modules]": 2, "[calls]": 4, "[premises]": 2, "[merges]": 1, "[recipes]": 1}

Premise = tuple[int, ...]  # A callee's uses, its instructions, and the bytes of its variables.
Recipes = Mapping[str, tuple[str, ...]]  # By function.
NO_RECIPES: Recipes = {}
Merges = Mapping[str, str]  # By function, its leeway.
NO_MERGES: Merges = {}


class Call(NamedTuple):
    stage: str
    source: str
    caller: str
    callee: str


class Exemption(NamedTuple):
    """Functions whose code is generated without the whole-build options."""

    exempt: tuple[str, ...] = ()  # Patterns.
    undo: tuple[str, ...] = ()  # The steps of a recipe that undo those options.

    def as_settings(self) -> dict[str, Any]:
        """For the plugin."""
        return {"exemption": {"functions": self.exempt, "steps": self.undo}} if self.exempt else {}


class Decisions(NamedTuple):
    settings: Mapping[str, Any]
    # For each call in turn: 1 to inline, 0 not to, and - for what the starting policy says.
    calls: Mapping[Call, str] = {}
    # By stage and source, how many answers the module took. A stage may be "link:OUTPUT".
    modules: Mapping[tuple[str, str], int] = {}
    recipes: Recipes = NO_RECIPES
    # By stage and callee. Once a callee has outgrown its premise, the heuristic decides its calls.
    premises: Mapping[tuple[str, str], Premise] = {}
    merges: Merges = NO_MERGES

    def as_settings(self, output: str | None = None) -> dict[str, Any]:
        """For the plugin, in a command that links the file `output`, if any."""
        if self.settings.get("objective") == SPEED:
            return {"recipes": self.recipes}
        links = {stage for stage, _ in self.modules} - {COMPILE}
        own = f"{LINK}:{output}" if f"{LINK}:{output}" in links else min(links, default=LINK)
        counts = {
            f"{stage.partition(':')[0]} {source}": count
            for (stage, source), count in self.modules.items()
            if stage in (COMPILE, own)
        }
        rows = [
            (caller, callee, answers, stage if source == ANY_SOURCE else f"{stage} {source}")
            for (stage, source, caller, callee), answers in self.calls.items()
        ]
        premises = [(*key, *numbers) for key, numbers in self.premises.items()]
        table = {"decisions": rows, "counts": counts, "premises": premises}
        exemption = Exemption(*(self.settings.get(key, ()) for key in Exemption._fields))
        per_function = {"merges": self.merges, "recipes": self.recipes, **exemption.as_settings()}
        return {"table": table, **per_function}


def encode(decisions: Decisions) -> str:
    from urllib.parse import quote

    def section(name: str, rows: list[tuple[object, ...]]) -> list[str]:
        lines = (" ".join(quote(str(word), "$*:<>;=@,+") or '""' for word in row) for row in rows)
        return ["", name, *sorted(lines)]

    lines = [_HEADING, f"version = {VERSION}"]
    for key, value in sorted(decisions.settings.items()):
        if isinstance(value, list | tuple):  # A line each, so that a change shows as one.
            lines += [f"{key} = []", *(f"{key} += {json.dumps(each)}" for each in value)]
        else:
            lines.append(f"{key} = {json.dumps(value)}")
    lines += section("[modules]", [(*key, count) for key, count in decisions.modules.items()])
    lines += section("[calls]", [(*call, answers) for call, answers in decisions.calls.items()])
    lines += section("[premises]", [(*key, *each) for key, each in decisions.premises.items()])
    lines += section("[merges]", list(decisions.merges.items()))
    lines += section("[recipes]", [(name, *steps) for name, steps in decisions.recipes.items()])
    return "\n".join([*lines, ""])


def settings(data: bytes, source: object) -> dict[str, Any]:
    """What stands before the first section. The rest is not looked at."""
    found: dict[str, Any] = {}
    for number, line in _lines(re.split(rb"\n[ \t]*\[", data, maxsplit=1)[0]):
        try:
            key, sign, value = re.split(r" *(\+?=) *", line, maxsplit=1)
            if sign == "=":
                found[key] = json.loads(value)
            else:
                found.setdefault(key, []).append(json.loads(value))
        except (AttributeError, RecursionError, ValueError):
            raise _damaged(source, number, "NAME = VALUE, with the value in JSON") from None
    version = found.pop("version", None)
    if not isinstance(version, int) or version < _FIRST_VERSION:
        raise InputError(f"{source} does not hold tuned decisions: it lacks `version = {VERSION}`.")
    if version > VERSION:
        raise InputError(
            f"{source} has format version {version}, and this compiler-rl reads versions up to "
            f"{VERSION}. Upgrade it."
        )
    return found


def network_path(found: Mapping[str, Any], source: Path) -> Path | None:
    """The file of the starting policy, given the `settings` of `source`. None for the heuristic."""
    name = found.get("network")
    if name is not None and not re.fullmatch(r"network-\w+\.npz", str(name)):
        raise InputError(f"The network in {source} must be a file network-*.npz beside it.")
    return source.with_name(name) if name else None


def decode(data: bytes, source: object) -> Decisions:
    from urllib.parse import unquote

    found = settings(data, source)
    rows: dict[str, dict[tuple[str, ...], list[str]]] = {}
    section = None
    for number, line in _lines(data):
        if line in _ROWS:
            section = line
            rows.setdefault(section, {})
        elif section:
            form, pattern = _ROWS[section]
            if not re.fullmatch(pattern, " ".join(line.split())):
                raise _damaged(source, number, form)
            words = ["" if word == '""' else unquote(word) for word in line.split()]
            words = [word.removesuffix(DEVIRTUALISED) for word in words]  # Version 3 has it.
            cut = _KEY_WORDS[section]
            if rows[section].setdefault(tuple(words[:cut]), words[cut:]) != words[cut:]:
                raise InputError(f"{source}, line {number}, contradicts an earlier line. Keep one.")
    if missing := _ROWS.keys() - rows.keys() - {"[premises]", "[merges]"}:
        raise InputError(f"{source} is cut short: it has no {min(missing)}. Restore it.")
    return Decisions(
        found,
        {Call(*key): answers for key, (answers,) in rows["[calls]"].items()},
        {(stage, name): int(count) for (stage, name), (count,) in rows["[modules]"].items()},
        {name: tuple(steps) for (name,), steps in rows["[recipes]"].items()},
        {(a, b): tuple(map(int, each)) for (a, b), each in rows.get("[premises]", {}).items()},
        {name: leeway for (name,), (leeway,) in rows.get("[merges]", {}).items()},
    )


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(data.decode("utf-8-sig", "replace").split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield number, line


def _damaged(source: object, number: int, form: str) -> InputError:
    return InputError(
        f"{source}, line {number}, is not of the form {form}. Correct it, or restore the file."
    )
