"""Which call sites of one module are protected. The plugin's Guard.cpp has the same rules."""

import re
from collections.abc import Mapping, Set
from typing import NamedTuple, Self

from compiler_rl.advisors.channel.definitions import Definitions

# Clang puts C++ initialisers there by itself, as a hint for locality.
_COMPILER_SECTIONS = re.compile(r"\.text\.startup|__TEXT,__StaticInit.*")


class Protection(NamedTuple):
    sections: Mapping[str, str] = {}
    pinned: Set[str] = frozenset()  # Protected as caller and as callee.
    callees: Set[str] = frozenset()
    left_alone: Set[str] = frozenset()  # Callers in which the policy is not even asked.
    for_least_size: Set[str] = frozenset()

    @classmethod
    def of(
        cls, found: Definitions, excluded: Set[str], callees: Set[str], left_alone: Set[str]
    ) -> Self:
        sections = {
            name: section
            for name, section in found.sections.items()
            if section and not _COMPILER_SECTIONS.fullmatch(section)
        }
        # Each of these costs two more runs of the compiler, so leave out what nothing can inline.
        callees = found.inlinable({*found.interposable, *found.for_speed, *callees})
        return cls(sections, {*excluded, *found.special}, callees, left_alone, found.for_least_size)

    @property
    def is_needed(self) -> bool:
        return bool(self.sections or self.pinned or self.callees or self.left_alone)

    def covers(self, caller: str, callee: str) -> bool:
        is_placed = caller in self.sections or callee in self.sections
        return is_placed or caller in self.pinned or callee in self.pinned or callee in self.callees
