"""What linker scripts say: the symbols that they assign, and where they put input sections."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.llvm.linker_script import Group

_ASSIGNS = re.compile(r"(<<|>>|[-+*/&|^])?=")
_NO_INPUT = frozenset(
    {
        "ASSERT", "BYTE", "CLASS", "CONSTRUCTORS", "CREATE_OBJECT_SYMBOLS", "ENTRY", "FILL",
        "HIDDEN", "LONG", "PROVIDE", "PROVIDE_HIDDEN", "QUAD", "SHORT", "SQUAD",
    }
)  # fmt: skip
_FLAGS_OF_CODE = ("SHF_ALLOC", "SHF_EXECINSTR")

_Items = Sequence[str | Group]


class Rule(NamedTuple):
    """One pattern of an input section description. Patterns are those of `fnmatch`."""

    file: str
    section: str
    excluded: tuple[str, ...]  # Files.
    place: str


def assigned(script: Group) -> Iterator[str]:
    """Without those of PROVIDE, which gives way to a definition."""
    for first, before, item in zip(["", "", *script], ["", *script], script, strict=False):
        if isinstance(item, Group):
            if before == "HIDDEN" or (item.bracket == "{" and before not in ("MEMORY", "VERSION")):
                yield from assigned(item)
        elif _ASSIGNS.fullmatch(item) and isinstance(before, str):
            is_fill = first in (">", ":") or before.startswith(":")  # As in `} >flash =0xff`.
            if before != "." and not is_fill:
                yield before


def rules(scripts: Sequence[Group], *, is_gnu: bool) -> Iterator[Rule]:
    """Those that can take code, in the order in which the linker tries them.

    INSERT moves an output section, but not its turn.
    """
    for place, body in _placed_sections(scripts):
        yield from _descriptions(body, place, is_gnu)


def places(scripts: Sequence[Group]) -> list[str]:
    """Each output section with its regions, as in `.data >ram AT>flash`."""
    return [place for place, _ in _placed_sections(scripts)]


def _placed_sections(scripts: Sequence[Group]) -> Iterator[tuple[str, Group]]:
    commands = [
        (word, group)
        for script in scripts
        for word, group in itertools.pairwise(script)
        if isinstance(group, Group)
    ]
    pairs = (list(group.words()) for word, group in commands if word == "REGION_ALIAS")
    aliases = {pair[0]: pair[1] for pair in pairs if len(pair) == 2}
    for kind in ("OVERWRITE_SECTIONS", "SECTIONS"):
        for sections in (group for word, group in commands if word == kind):
            yield from _output_sections(sections, aliases)


def _without_statements(items: _Items) -> list[str | Group]:
    """`items` without assignments, data and assertions."""
    kept: list[str | Group] = []
    remaining = iter(items)
    for item in remaining:
        if isinstance(item, str) and _ASSIGNS.fullmatch(item):
            del kept[-1:]
            next((end for end in remaining if end in (";", ",")), None)
        elif isinstance(item, Group) and kept and str(kept[-1]) in _NO_INPUT:
            kept.pop()
        elif item not in (";", ",", "CONSTRUCTORS", "CREATE_OBJECT_SYMBOLS"):
            kept.append(item)
    return kept


def _output_sections(items: _Items, aliases: Mapping[str, str]) -> Iterator[tuple[str, Group]]:
    """Each one's place and body."""
    start = 0
    for end, body in enumerate(items):
        if not (isinstance(body, Group) and body.bracket == "{"):
            continue
        # Of lld's `CLASS(name) {`, the name stands for wherever the class goes.
        is_class = end > 1 and items[end - 2] == "CLASS"
        header = list(items[end - 1]) if is_class else _without_statements(items[start:end])
        regions, length = _trailer(items[end + 1 :], aliases)
        start = end + 1 + length
        name = str(header[0]).partition(":")[0] if header else ""
        if name == "OVERLAY":
            yield from ((own + regions, each) for own, each in _output_sections(body, aliases))
        elif "ONLY_IF_RW" not in header:
            yield name + regions, body


def _trailer(items: _Items, aliases: Mapping[str, str]) -> tuple[str, int]:
    """The regions that follow an output section's body, and how many items belong to it."""
    regions, at = "", 0
    while at + 1 < len(items):
        word, following = str(items[at]), str(items[at + 1])
        if word == ">":
            regions += f"{'' if regions.endswith('AT') else ' '}>"
            regions += aliases.get(name := following.partition(":")[0], name)
        elif word == "AT":
            regions += " AT"
        elif word != "=" and not word.startswith(":"):  # The fill, and segments.
            break
        at += 2 if word in (">", "=", ":") else 1
    return regions, at


def _descriptions(items: _Items, place: str, is_gnu: bool) -> Iterator[Rule]:
    remaining = _without_statements(items)[::-1]

    def group() -> Group | None:
        if not (remaining and isinstance(found := remaining[-1], Group)):
            return None
        remaining.pop()
        return found

    excluded: tuple[str, ...] = ()
    takes_code = True
    while remaining:
        word, inner = str(remaining.pop()), group()
        if word == "KEEP":
            yield from _descriptions(inner or (), place, is_gnu)
        elif word == "EXCLUDE_FILE" and inner:
            excluded = tuple(map(_pattern, inner.words()))
        elif word == "INPUT_SECTION_FLAGS" and inner:
            flags = (flag for flag in inner.words() if flag != "&")
            takes_code = all((f.lstrip("!") in _FLAGS_OF_CODE) != (f[0] == "!") for f in flags)
        else:
            if _is_sort(word) and inner:
                word, inner = str(inner[-1]), group()
            for section, own in _sections(["*"] if inner is None else inner, is_gnu):
                if takes_code:
                    yield Rule(_pattern(word), section, (*excluded, *own), place)
            excluded, takes_code = (), True


def _sections(items: _Items, is_gnu: bool) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each pattern, with the files that are excluded from it."""
    excluded: tuple[str, ...] = ()
    for before, item in itertools.pairwise(["", *items]):
        if isinstance(item, Group) and before == "EXCLUDE_FILE":
            excluded = tuple(map(_pattern, item.words()))
        elif isinstance(item, Group):
            yield from ((name, (*excluded * is_gnu, *own)) for name, own in _sections(item, is_gnu))
            excluded = ()
        elif item not in ("EXCLUDE_FILE", ",") and not _is_sort(item):
            yield _pattern(item), excluded
            excluded = () if is_gnu else excluded  # For lld it holds for all that follow.


def _is_sort(word: str) -> bool:
    return word in ("SORT", "SORT_NONE", "REVERSE") or word.startswith("SORT_BY_")


def _pattern(word: str) -> str:
    unescaped = re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in "*?[" else m[1], word)
    return unescaped.replace("[^", "[!")
