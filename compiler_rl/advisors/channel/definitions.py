"""The functions that a module defines, as the optimiser sees them just before it inlines.

LLVM is told to print the module to a file there. That costs about 2% of a compile, and works alike
for sources, bitcode and both kinds of LTO.
"""

import collections
import os
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

from compiler_rl.advisors.channel import hot, masks

# Runs once in every pipeline that has an inliner, ahead of it.
_PASS = "called-value-propagation"
_DEFINITION = re.compile(rb'\ndefine ([^@\n]*)@("[^"]*"|[^(]*)\((.*)')
_MODULE = rb"; ModuleID = '(.*)'"
_SOURCE = re.compile(rb'\nsource_filename = (".*")')
_SECTION = re.compile(rb' section "([^"]*)"')
_GROUP = re.compile(rb"\)[^#()]* (#\d+)")
_ATTRIBUTES = re.compile(rb"\nattributes (#\d+) = \{([^\n]* )\}")
_SPECIAL = re.compile(rb' naked | "interrupt"| "signal"|_intrcc ')
_NOT_INTERPOSABLE = re.compile(rb"dso_local|internal|private|hidden|protected|linkonce|weak")
_NOT_ELF = re.compile("apple|darwin|windows|mingw|wasm|aix|zos")
_PIC, _PIE, _FOR_LTO = b'!"PIC Level"', b'!"PIE Level"', b'!"EnableSplitLTOUnit"'
_REFERENCE = re.compile(rb'@("[^"\n]*"|[\w.$-]+)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_TRAITS = (
    "for_speed", "for_size", "for_least_size", "hot", "special", "interposable", "borrowed",
    "never_inlined",
)  # fmt: skip


class Definitions(NamedTuple):
    modules: frozenset[str]
    triple: str
    source: str  # The name of the source file, without its folder.
    sections: dict[str, str]  # By function; empty for one without a section of its own.
    for_speed: frozenset[str]  # The functions that are optimised, but not with -Os or -Oz.
    for_size: frozenset[str]
    for_least_size: frozenset[str]  # With -Oz.
    hot: frozenset[str]  # If they were asked for.
    special: frozenset[str]  # Naked functions and interrupt handlers.
    interposable: frozenset[str]  # Those that the user of a shared library can replace.
    borrowed: frozenset[str]  # Copies of such functions, or of templates, from other modules.
    never_inlined: frozenset[str]
    texts: tuple[bytes, ...]  # The IR of each module.

    def masking(self, *, run_links: bool) -> set[str]:
        """The functions that apply a mask, or pass on what becomes one."""
        found = set[bytes]()
        for text in self.texts:
            is_linked = run_links and not _is_from_source(text)
            found |= masks.functions(text, before_link=_FOR_LTO in text and not is_linked)
        return set(map(_symbol, found))

    def inlinable(self, names: Set[str]) -> Set[str]:
        """Those of `names` that have a use, and are not marked `noinline`."""
        if not (names := names - self.never_inlined):
            return names
        uses = collections.Counter(name for text in self.texts for name in _REFERENCE.findall(text))
        return names & {_symbol(name) for name, count in uses.items() if count > 1}


def options(folder: str | Path, before: str = _PASS, *, find_hot: bool = False) -> list[str]:
    before += f",{hot.PASS}" * find_hot
    return [f"-print-before={before}", f"-ir-dump-directory={folder}"]


def take(folder: Path, *, find_hot: bool = False) -> Definitions:
    """Reads and removes what was printed to `folder`. Call it while the compiler waits."""
    modules, triple, source, texts = set(), "", "", []
    having = collections.defaultdict[str, set[str]](set)
    sections: dict[str, str] = {}
    for path in sorted(folder.glob("*.ll")):
        texts.append(text := path.read_bytes())
        path.unlink()
        modules.add(_first(_MODULE, text))
        triple = _first(rb'\ntarget triple = "(.*)"', text)
        if named := _SOURCE.search(text):
            source = os.path.basename(_symbol(named[1]))
        having["hot"].update(map(_symbol, hot.functions(text) if find_hot else ()))
        groups = dict(_ATTRIBUTES.findall(text))
        may_be_shared = _PIC in text and _PIE not in text and not _NOT_ELF.search(triple)
        for linkage, spelled, rest in _DEFINITION.findall(text):
            name, group = _symbol(spelled), _GROUP.search(rest)
            for trait in _traits(linkage, groups.get(group[1]) if group else None):
                having[trait].add(name)
            if may_be_shared and not _NOT_INTERPOSABLE.search(linkage):
                having["borrowed" if b"available_ext" in linkage else "interposable"].add(name)
            if b" section " in rest and (section := _SECTION.search(rest)):
                sections[name] = section[1].decode(errors="replace")
            else:
                sections.setdefault(name, "")
    return Definitions(
        frozenset(modules),
        triple,
        source,
        sections,
        texts=tuple(texts),
        **{trait: frozenset(having[trait]) for trait in _TRAITS},
    )


def _traits(linkage: bytes, attributes: bytes | None) -> Iterator[str]:
    if attributes is None:
        return
    if b" optsize " in attributes:
        yield "for_size"
    elif b" optnone " not in attributes:
        yield "for_speed"
    if b" minsize " in attributes:
        yield "for_least_size"
    if b" noinline " in attributes:
        yield "never_inlined"
    if _SPECIAL.search(linkage + attributes):
        yield "special"


def _is_from_source(text: bytes) -> bool:
    """In a command that compiles and links, the link's modules are named after objects."""
    return not _first(_MODULE, text).endswith((".o", ".obj", ".bc", ")"))


def _first(pattern: bytes, text: bytes) -> str:
    match = re.search(pattern, text)
    return os.fsdecode(match[1]) if match else ""


def _symbol(name: bytes) -> str:
    if name[:1] == b'"':
        name = _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), name[1:-1])
    return name.removeprefix(b"\x01").decode(errors="replace")
