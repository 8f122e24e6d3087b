"""The regions of a linker script's MEMORY command, and the sections that it puts in each."""

import itertools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from compiler_rl.errors import InputError
from compiler_rl.llvm import script_rules
from compiler_rl.llvm.linker_script import Group

_REGION = re.compile(r"([\w.$-]+) ?(?:\([^()]*\) ?)?: ?(?:ORIGIN|org|o) ?=")
_TOKEN = re.compile(r"[\w.$]+|< ?<|> ?>|[<>=!] ?=|& ?&|\| ?\||\S")
_NUMBER = re.compile(r"(0x[\da-f]+|\d+)([km]?)", re.IGNORECASE)
# From the loosest binding to the tightest.
_OPERATORS: Sequence[Mapping[str, Callable[[int, int], int]]] = (
    {"||": lambda a, b: a or b},
    {"&&": lambda a, b: a and b},
    {"|": operator.or_},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
)
_FUNCTIONS: Mapping[str, Callable[..., int]] = {
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
    "MAX": max,
    "MIN": min,
    "ABSOLUTE": int,
    "ALIGN": lambda a, b: a + -a % b,
}

# To measure an image that overflows, each region is made longer by this symbol's value.
_ROOM = "compiler_rl_room"
WITH_ROOM = (f"--defsym={_ROOM}=0x1000000", "--no-check-sections")
WITHOUT_ROOM = (f"--defsym={_ROOM}=0",)
_COMMENT = re.compile(rb"(?<![\w.$~+*?\]-])/\*.*?\*/", re.DOTALL)
_LENGTH = re.compile(
    rb"""(,\s*(?:LENGTH|len|l)\s*=)(.*?)
    (?=[\s,]*(?:\}|\Z|INCLUDE\b|(?<=\s)[\w.$-]+\s*(?:\([^()]*\)\s*)?:\s*(?:ORIGIN|org|o)\s*=))""",
    re.VERBOSE | re.DOTALL,
)


class Region(NamedTuple):
    name: str
    origin: int
    length: int


class Memory(NamedTuple):
    regions: Sequence[Region] = ()
    # By output section, the names of the regions that it runs from and is stored in, if given.
    sections: Mapping[str, tuple[str | None, str | None]] = {}


def with_room(data: bytes) -> bytes:
    """A script for `WITH_ROOM` or `WITHOUT_ROOM`, whose symbols keep their values."""
    if b"\0" in data:
        return data
    room = _ROOM.encode()
    data = re.sub(rb"\bLENGTH\s*\([^()]*\)", rb"(\g<0> - %b)" % room, _COMMENT.sub(b" ", data))
    return _LENGTH.sub(rb"\1 %b + (\2)" % room, data)


def read(scripts: Sequence[Group], symbols: Mapping[str, int]) -> Memory:
    """`symbols` are those of an image that was linked with `scripts`."""
    regions, symbols = dict[str, Region](), {**symbols, _ROOM: 0}
    pairs = (pair for script in scripts for pair in itertools.pairwise(script))
    for body in (group for word, group in pairs if word == "MEMORY" and isinstance(group, Group)):
        _, *parts = _REGION.split(_text(body))
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            origin, length = (
                _Expression(each, regions, symbols).value(name)
                for each in [*re.split(r",? ?\b(?:LENGTH|len|l) ?=(?! ?=)", text), ""][:2]
            )
            regions[name] = Region(name, origin, length)
    places = (re.match(r"(\S*)(?: >(\S+))?(?: AT>(\S+))?", p) for p in script_rules.places(scripts))
    return Memory(tuple(regions.values()), {each[1]: (each[2], each[3]) for each in places if each})


def _text(group: Group) -> str:
    return " ".join(f"({_text(each)})" if isinstance(each, Group) else each for each in group)


class _Expression:
    """A value is None if it has an unknown symbol, which `DEFINED(x) ? x : 1` may never use."""

    def __init__(
        self, text: str, regions: Mapping[str, Region], symbols: Mapping[str, int]
    ) -> None:
        self._text, self._regions, self._symbols = text, regions, symbols
        self._tokens = [each.replace(" ", "") for each in reversed(_TOKEN.findall(text))]

    def value(self, region: str) -> int:
        try:
            found = self._choice()
        except (ArithmeticError, LookupError, TypeError, ValueError):
            found = None
        if found is None or set(self._tokens) - {",", ";"}:
            raise InputError(
                f"The region {region} has `{self._text.strip()}`, which cannot be worked out from "
                "the image's symbols. Give an image that was linked with this script, unstripped."
            )
        return int(found)

    def _takes(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _choice(self) -> int | None:
        condition = self._binary(0)
        if not self._takes("?"):
            return condition
        first, _, second = self._choice(), self._takes(":"), self._choice()
        return None if condition is None else first if condition else second

    def _binary(self, level: int) -> int | None:
        if level == len(_OPERATORS):
            return self._operand()
        left = self._binary(level + 1)
        while self._tokens and self._tokens[-1] in _OPERATORS[level]:
            apply, right = _OPERATORS[level][self._tokens.pop()], self._binary(level + 1)
            left = None if left is None or right is None else apply(left, right)
        return left

    def _operand(self) -> int | None:
        token = self._tokens.pop()
        if token in ("-", "~", "!"):
            return None if (value := self._operand()) is None else _FUNCTIONS[token](value)
        if number := _NUMBER.fullmatch(token):
            digits = int(number[1], 16 if "x" in number[1].lower() else 10)
            return digits << {"": 0, "k": 10, "m": 20}[number[2].lower()]
        if token in ("ORIGIN", "LENGTH", "DEFINED"):
            _, name, _ = (self._tokens.pop() for _ in range(3))
            if token == "DEFINED":
                return name in self._symbols
            return int(getattr(self._regions[name], token.lower()))
        if token != "(" and not self._takes("("):
            return self._symbols.get(token)
        arguments = [self._choice()]
        while self._tokens.pop() == ",":
            arguments.append(self._choice())
        return arguments[0] if token == "(" else _FUNCTIONS[token](*arguments)
