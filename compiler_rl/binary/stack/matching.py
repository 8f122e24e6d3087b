"""Which functions of two builds of one program are the same."""

import collections
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from compiler_rl.binary.stack.code import Name
from compiler_rl.binary.stack.graph import Graph


class Image(NamedTuple):
    """What a comparison needs to know of a build. Functions are named by address."""

    graph: Graph
    names: Mapping[int, tuple[Name, ...]]  # There are several if functions were folded.
    # Outlined code and veneers, whose names mean nothing in another build.
    fragments: frozenset[int]
    roles: Mapping[str, int]  # As "start" or "vector 15".
    uncalled: frozenset[int]
    pointed_to: frozenset[int]  # Exported, or some number in the image equals the address.


_Named = tuple[int, Name]
# The suffix that LTO gives a static function is a counter, so it is the last thing to trust.
_KEYS: tuple[Callable[[Name], Hashable], ...] = (
    lambda name: (name.file, name.source),
    lambda name: name.source,
    lambda name: name.symbol,
)


def pairs(plain: Image, tuned: Image) -> set[tuple[int, int]]:
    """A function is in several pairs if the other build has not folded it with the same others."""
    found = {(plain.roles[role], tuned.roles[role]) for role in plain.roles.keys() & tuned.roles}
    old, new = set(_named(plain)), set(_named(tuned))
    for key in _KEYS:
        before = _grouped(old, key)
        for shared, after in _grouped(new, key).items():
            if len(before[shared]) == len(after):  # Namesakes keep their order in the link.
                found.update((a[0], b[0]) for a, b in zip(before[shared], after, strict=True))
                old.difference_update(before[shared])
                new.difference_update(after)
    # An entry that cannot be told from its namesakes is held to each of them.
    before = _grouped({each for each in old if _is_entry(plain, each[0])}, _KEYS[1])
    for function, name in new:
        if _is_entry(tuned, function):
            found.update((other, function) for other, _ in before[name.source])
    return found


def _named(image: Image) -> Iterator[_Named]:
    for function, names in image.names.items():
        if function not in image.fragments:
            yield from ((function, name) for name in names)


def _grouped(named: set[_Named], key: Callable[[Name], Hashable]) -> dict[Hashable, list[_Named]]:
    groups = collections.defaultdict[Hashable, list[_Named]](list)
    for each in sorted(named):
        groups[key(each[1])].append(each)
    return groups


def _is_entry(image: Image, function: int) -> bool:
    return function in image.uncalled or function in image.pointed_to
