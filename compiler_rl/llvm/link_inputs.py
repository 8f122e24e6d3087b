"""The options, scripts, objects and archives of a link, found as lld and GNU ld find them."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_rl.errors import InputError
from compiler_rl.llvm import ar, linker_script, response
from compiler_rl.llvm.linker_script import Group

ELF = b"\x7fELF"

# Those whose value matters here, or could be taken for an input file.
_WITH_VALUE = frozenset(
    {
        "b", "e", "f", "F", "h", "I", "l", "L", "m", "o", "R", "T", "u", "y", "z", "dT", "Map",
        "auxiliary", "call-graph-ordering-file", "chroot", "default-script", "defsym",
        "dependency-file", "dynamic-linker", "dynamic-list", "entry", "error-handling-script",
        "export-dynamic-symbol-list", "filter", "format", "in-implib", "just-symbols", "library",
        "library-path", "mllvm", "oformat", "opt-remarks-filename", "out-implib", "output",
        "plugin", "plugin-opt", "reproduce", "retain-symbols-file", "rpath", "rpath-link", "script",
        "soname", "symbol-ordering-file", "sysroot", "undefined", "version-script", "wrap",
    }
)  # fmt: skip
_LONG_NAMES = {
    "b": "format", "l": "library", "L": "library-path", "T": "script", "dT": "default-script",
}  # fmt: skip
_JOINED = re.compile(
    r"-(L|z|l(?!to-|oad-pass)|T(?!(?:text|data|bss|\w+-segment)(?:=|$))|b(?=binary$))(.+)"
)
_STATIC = dict.fromkeys(("Bstatic", "static", "dn", "non_shared"), True) | dict.fromkeys(
    ("Bdynamic", "dy", "call_shared"), False
)


class Inputs:
    """What the linker's `arguments` make it read, if it runs in `directory`."""

    def __init__(self, arguments: Sequence[str], directory: Path) -> None:
        self.options = list(_options(response.expand(arguments, str(directory))))
        self.scripts: list[Group] = []
        self.files: dict[str, Path] = {}  # Objects and libraries, by the link's name for them.
        self._directory = directory
        self._root, self._sysroot = (["", *self.values(n)][-1] for n in ("chroot", "sysroot"))
        self._search = [self._in_sysroot(each) for each in self.values("library-path")]
        self._is_static = False
        self._seen: set[str] = set()
        is_binary = False
        for option, value in self.options:
            self._is_static = _STATIC.get(option, self._is_static)
            if option == "format":
                is_binary = value == "binary"
            elif option == "library":
                self._add_library(value)
            elif option == "script" or (option == "default-script" and not self.values("script")):
                self._add_script(self._script_named(value))
            elif not option and not is_binary:
                self._add(value)

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]

    def has(self, *options: str) -> bool:
        return any(name in options for name, _ in self.options)

    def _path(self, name: str) -> Path:
        return self._directory / (self._root + name if name.startswith("/") else name)

    def _in_sysroot(self, name: str) -> str:
        return re.sub(r"^(=|\$SYSROOT)", lambda _: self._sysroot, name)

    def _first(self, folders: Sequence[str], *names: str) -> str | None:
        paths = itertools.starmap(os.path.join, itertools.product(folders, names))
        return next((each for each in paths if os.path.isfile(self._path(each))), None)

    def _script_named(self, name: str) -> str:
        if found := self._first(["", *self._search], name):
            return found
        raise InputError(
            f"The linker script {name} is neither in {self._directory} nor in a folder of -L. "
            "Build first, or correct its name."
        )

    def _text(self, name: str) -> str:
        return os.fsdecode(self._path(name).read_bytes())

    def _add_library(self, name: str) -> None:
        names = [name[1:]] if name[:1] == ":" else [f"lib{name}.so", f"lib{name}.a"]
        self._add(self._first(self._search, *(names[-1:] if self._is_static else names)))

    def _add(self, name: str | None) -> None:
        """A missing file is one that the command has yet to compile, or the linker's to report."""
        if not name or name in self._seen or not os.path.isfile(self._path(name)):
            return
        self._seen.add(name)
        with self._path(name).open("rb") as file:
            start = file.read(64)
        if start.startswith((ELF, ar.MAGIC, ar.THIN_MAGIC, *ar.BITCODE)):
            self.files[name] = self._path(name)
        elif b"\0" not in start:
            self._add_script(name)

    def _add_script(self, name: str) -> None:
        folder = os.path.dirname(name)

        def included(other: str) -> str:
            for _, group in _commands(linker_script.parse(text, lambda _: ""), "SEARCH_DIR"):
                self._add_folder(group)
            return self._text(self._script_named(other))

        text = self._text(name)
        self.scripts.append(script := linker_script.parse(text, included))
        for command, group in _commands(script, "SEARCH_DIR", "INPUT", "GROUP", "STARTUP"):
            if command == "SEARCH_DIR":
                self._add_folder(group)
                continue
            for word in group.words():
                if word.startswith("-l"):
                    self._add_library(word[2:])
                else:
                    names = [self._sysroot + word, word] if word.startswith("/") else [word]
                    self._add(self._first([folder, "", *self._search], *names))

    def _add_folder(self, group: Group) -> None:
        self._search.append(self._in_sysroot("".join(group.words())))


def _commands(script: Group, *names: str) -> Iterator[tuple[str, Group]]:
    for word, group in itertools.pairwise(script):
        if isinstance(word, str) and word in names and isinstance(group, Group):
            yield word, group


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option's long name without dashes, and its value. An input file has no name."""
    words = iter(arguments)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            name, value = "", word
        elif name in _WITH_VALUE and not (equals and len(name) == 1):
            value = value if equals else next(words, "")
        elif joined := _JOINED.fullmatch(word):
            name, value = joined.groups()
        yield _LONG_NAMES.get(name, name), value
