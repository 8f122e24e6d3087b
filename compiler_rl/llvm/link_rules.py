"""What a link gives a meaning to: the symbols that it replaces, and the code that it places.

A compile sees neither. If it inlines such a function, the link's rule silently misses that call.
"""

import dataclasses
import fnmatch
import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from compiler_rl.llvm import process, response, script_rules, symbols
from compiler_rl.llvm.link_inputs import Inputs
from compiler_rl.llvm.script_rules import Rule
from compiler_rl.llvm.toolchain import Toolchain

# Clang puts a function's name after one of these, by its attributes and its profile.
_PREFIXES = (".text.", ".text.unlikely.", ".text.hot.", ".text.startup.", ".text.split.")
_ANONYMOUS = "\x01"  # A name that only a wildcard matches.
_MEMBER = re.compile(r"(.+)\((.+)\)")


@dataclasses.dataclass(frozen=True)
class LinkRules:
    """A `file` is named as the link names it: `lib.a(member.o)` for a member, "" for LTO's code."""

    replaced: frozenset[str] = frozenset()  # By --wrap, --defsym or a script's assignment.
    rules: tuple[Rule, ...] = ()  # The first that matches counts.
    files: Mapping[str, Path] = dataclasses.field(default_factory=dict)  # Objects and libraries.
    allows_duplicates: bool = False
    is_gnu: bool = False

    def place(self, file: str, function: str) -> str:
        """The output section and its regions, such as `.ramtext >ram AT>flash`."""
        rule = next(self._own_rules(file, function), self._rule(file, f".text.{function}"))
        return rule.place if rule else ".text"

    @property
    def usual_place(self) -> str:
        return self.place("", _ANONYMOUS)

    def is_placed(self, file: str, function: str) -> bool:
        """Whether a script treats the function otherwise than any function of any file."""
        return any(True for _ in self._own_rules(file, function))

    def places_file(self, file: str) -> bool:
        """Whether a script singles out all the code of `file`."""
        return self.is_placed(file, _ANONYMOUS)

    def section_place(self, file: str, section: str) -> str:
        """Like `place`, for a section whose name is known."""
        rule = self._rule(file, section)
        return rule.place if rule else ".text" if section.startswith(".text") else section

    def names_file(self, file: str) -> bool:
        """Whether any rule tells `file` from the one object of full LTO."""
        return any(self._takes(rule, file) != self._takes(rule, "") for rule in self.rules)

    @property
    def patterns(self) -> tuple[str, ...]:
        """Of the names of the functions that a script places, in an LTO link."""
        return self.patterns_in("")

    def patterns_in(self, file: str) -> tuple[str, ...]:
        """Of the functions of `file` that a script places by their names."""
        found = []
        for prefix in _PREFIXES:
            for rule in (each for each in self.rules if self._takes(each, file)):
                names = sorted(_after(prefix, rule.section))
                if any(fnmatch.fnmatchcase(_ANONYMOUS, name) for name in names):
                    break  # It leaves nothing for later rules.
                found += [name.removesuffix(".*").removesuffix(".llvm") for name in names]
        kinds = {"", *(prefix.split(".")[2] for prefix in _PREFIXES)}
        return tuple(name for name in dict.fromkeys(found) if name not in kinds)

    def duplicated(self, toolchain: Toolchain) -> frozenset[str]:
        """What several inputs define under --allow-multiple-definition. One replaces the others."""
        if not self.allows_duplicates:
            return frozenset()
        paths = [str(path) for path in self.files.values() if ".so" not in path.suffixes]
        with response.shortened(["--defined-only", "--extern-only", "--no-weak", *paths]) as words:
            nm = [str(toolchain.tool("llvm-nm")), "--format=just-symbols", "--quiet", *words]
            counts = Counter(process.run(nm, timeout=600).stdout.splitlines())
        return frozenset(n for n, count in counts.items() if count > 1 and n and n[-1] != ":")

    def _own_rules(self, file: str, function: str) -> Iterator[Rule | None]:
        """For each section that the function may be in, its rule, if that is not the usual one."""
        names = [function]
        if not file or ".lto." in file:  # LTO may rename a static function.
            plain = symbols.source_name(function)
            names += [plain, f"{plain}.1", f"{plain}.llvm.1"]
        sections = [(p + name, p + _ANONYMOUS) for name in names for p in _PREFIXES]
        any_file = _ANONYMOUS + (os.path.splitext(file.removesuffix(")"))[1] or ".o")
        for own, usual in [*sections, (".text", ".text")]:
            if (rule := self._rule(file, own)) is not self._rule(any_file, usual):
                yield rule

    def _rule(self, file: str, section: str) -> Rule | None:
        match = self._sections_of(file).match(section)
        return self.rules[int(match.lastgroup[1:])] if match and match.lastgroup else None

    @functools.cached_property
    def _sections_of(self) -> Callable[[str], re.Pattern[str]]:
        """For a file, all its rules as one expression. A link may ask about 100,000 functions."""

        @functools.cache
        def compiled(file: str) -> re.Pattern[str]:
            own = ((n, rule) for n, rule in enumerate(self.rules) if self._takes(rule, file))
            return re.compile("|".join(f"(?P<r{n}>{fnmatch.translate(r.section)})" for n, r in own))

        return compiled

    def _takes(self, rule: Rule, file: str) -> bool:
        excluded = any(self._matches(each, file) for each in rule.excluded)
        return self._matches(rule.file, file) and not excluded

    def _matches(self, pattern: str, file: str) -> bool:
        member = _MEMBER.fullmatch(file)
        archive, name = member.groups() if member else ("", file or f"{_ANONYMOUS}.lto.o")
        if pattern.endswith(":"):
            return bool(archive) and fnmatch.fnmatchcase(archive, pattern[:-1])
        if pattern.startswith(":"):
            return not archive and fnmatch.fnmatchcase(name, pattern[1:])
        if not archive:
            return fnmatch.fnmatchcase(name, pattern)
        names = [archive, name] if self.is_gnu and ":" not in pattern else [f"{archive}:{name}"]
        return any(fnmatch.fnmatchcase(each, pattern) for each in names)


def read(arguments: Sequence[str], directory: Path, *, is_gnu: bool = False) -> LinkRules:
    """`arguments` are the linker's own. GNU ld matches a few patterns otherwise than lld."""
    return of(Inputs(arguments, directory), is_gnu=is_gnu)


def of(inputs: Inputs, *, is_gnu: bool = False) -> LinkRules:
    defined = (each.partition("=")[0].strip(' "') for each in inputs.values("defsym"))
    assigned = itertools.chain.from_iterable(map(script_rules.assigned, inputs.scripts))
    return LinkRules(
        frozenset([*inputs.values("wrap"), *defined, *assigned]),
        tuple(script_rules.rules(inputs.scripts, is_gnu=is_gnu)),
        inputs.files,
        inputs.has("allow-multiple-definition") or "muldefs" in inputs.values("z"),
        is_gnu,
    )


def after_thinlto(file: str, output: str = "a.out") -> str:
    """What a script sees in place of the bitcode `file`. Full LTO makes one object for all."""
    member = _MEMBER.fullmatch(file)
    folder, name = os.path.split(member[1] if member else file)
    stem = f"{name}({member[2]} at 0)" if member else os.path.splitext(name)[0]
    return os.path.join(folder, f"{os.path.basename(output)}.lto.{stem}.o")


def _after(prefix: str, pattern: str) -> set[str]:
    """Patterns for the rest of each name that starts with `prefix` and matches `pattern`."""
    if not (prefix and pattern):
        return set() if prefix else {pattern}
    if pattern[0] == "*":
        return _after(prefix, pattern[1:]) | _after(prefix[1:], pattern)
    first = re.split(r"(\[!?.[^]]*\]|.)", pattern, maxsplit=1)[1]
    matches = fnmatch.fnmatchcase(prefix[0], first)
    return _after(prefix[1:], pattern[len(first) :]) if matches else set()
