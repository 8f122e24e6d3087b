"""What a compile leaves in its object, so that the link can find out what a policy did there.

A mark is one line of text in a part of the file that is never loaded. A plain search finds it in an
ELF object, in bitcode and in an archive of either. The plugin's Mark.cpp writes the same line.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_PREFIX = b"compiler-rl mark 1 "
_LINE = re.compile(_PREFIX + rb'(\{"policy":[^\n]*\})\n')


class Departure(NamedTuple):
    """A call whose answer is not surely that of the plain build."""

    caller: str
    callee: str
    inlined: bool


class Mark(NamedTuple):
    policy: str  # The `Inliner.mark` of the compile.
    source: str  # The name of the source file, without its folder.
    departures: Sequence[Departure]
    recipes: Sequence[str] = ()  # The functions that a network has given one.

    def encode(self) -> bytes:
        return _PREFIX + json.dumps(self._asdict()).encode() + b"\n"


def find(data: bytes) -> Iterator[Mark]:
    """The marks in an object, a bitcode file or an archive, in order."""
    for line in _LINE.findall(data):
        fields = json.loads(line)
        departures = tuple(Departure(*each) for each in fields["departures"])
        yield Mark(fields["policy"], fields["source"], departures, tuple(fields.get("recipes", ())))
