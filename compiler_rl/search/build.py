"""One build of all that is tuned: its modules, and the image of each target."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping

from compiler_rl.binary.size.image import Image, Objects
from compiler_rl.binary.size.linker import OUTLINED, Cost
from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.program import Sites, table_of
from compiler_rl.llvm.executed import Mix, instructions
from compiler_rl.llvm.symbols import source_name
from compiler_rl.policy.table import Table
from compiler_rl.problems.inlining import frames
from compiler_rl.search.trial import Compiled


@dataclasses.dataclass(frozen=True, eq=False)
class Linked:
    """One target."""

    name: str
    image: Image
    modules: Mapping[str, Compiled]  # In the order of the link, which comes last if it optimises.
    is_users: bool  # False for a stand-in link.

    @property
    def objects(self) -> Objects:
        return {
            f"{number}/{name}": parts
            for name, each in self.modules.items()
            for number, parts in enumerate(each.parts)
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Build:
    compiles: Mapping[str, Compiled]  # A module that several targets share is there once.
    targets: tuple[Linked, ...]

    @property
    def images(self) -> list[bytes]:
        return [each.image.code for each in self.targets]

    @property
    def flash_bytes(self) -> int:
        return sum(each.image.file.sizes().flash for each in self.targets)

    @property
    def has_outlined_code(self) -> bool:
        names = (name for each in self.targets for name in each.image.addresses)
        return any(name.startswith(OUTLINED) for name in names)

    @property
    def frames(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for target in self.targets:
            modules = (each.frames for each in target.modules.values())
            for name, size in frames.of_program(modules, target.image).items():
                found[name] = max(size, found.get(name, 0))
        return found

    @functools.cached_property
    def sites(self) -> dict[str, Sites]:
        """By module. LTO links count as one, and the first to have a function speaks for it."""
        sites = {name: each.sites for name, each in self.compiles.items()}
        for target in self.targets:
            if LINK in target.modules:
                known = sites.get(LINK, {})
                sites[LINK] = {**known, **target.modules[LINK].sites, **known}
        return sites

    def tables(self) -> dict[str, Table]:
        return {name: table_of(sites) for name, sites in self.sites.items()}

    def costs(self) -> Iterator[tuple[str, str, Cost]]:
        """The module, the symbol and the cost of each part of each image."""
        for target in self.targets:
            for key, costs in target.image.costs(target.objects).items():
                for symbol, cost in costs.items():
                    yield key.partition("/")[2], symbol, cost

    def executed(self) -> dict[str, float]:
        return instructions(self.mixes())

    def mixes(self) -> dict[str, Mix]:
        """By function, the instructions that it executes under the profile."""
        totals = collections.defaultdict[str, Mix](Mix)
        for each in (module for target in self.targets for module in target.modules.values()):
            for symbol, mix in each.mixes.items():
                totals[source_name(symbol)] += mix
        return totals
