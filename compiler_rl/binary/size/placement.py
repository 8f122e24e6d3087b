"""One module's place in its program, for pricing a new object of it without linking again."""

from collections.abc import Mapping
from typing import NamedTuple

from compiler_rl.binary.size import linker
from compiler_rl.binary.size.image import Image, Objects
from compiler_rl.binary.size.linker import Cost, Linker
from compiler_rl.binary.size.parts import Part


class Placement(NamedTuple):
    """What the default link did with the module. The defaults are those of the stand-in link."""

    linker: Linker = Linker()
    needed: frozenset[str] | None = None  # By the rest of the program; None if nothing is dropped.
    folds: bool = False
    # The functions that were folded with others: their shape then, and the share that they paid.
    shares: Mapping[str, tuple[int, float]] = {}

    def costs(self, parts: Mapping[str, Part]) -> dict[str, Cost]:
        """The cost of each part of a new object that the link would keep."""
        if self.needed is not None:
            # A variable's references are followed too, so a virtual table can go with its methods.
            parts = linker.reachable(parts, self.needed)
        sizes = self.linker.sizes(parts)
        changed = dict(parts)
        for name, (shape, share) in self.shares.items():
            if name in parts and parts[name].shape == shape:
                sizes[name] *= share
                del changed[name]
        for names in linker.identical(changed) if self.folds else ():
            for name in names:
                sizes[name] /= len(names)
        return linker.costs(parts, sizes)


def of_modules(image: Image, objects: Objects) -> dict[str, Placement]:
    """The placement of each of `objects`, from which `image` was linked."""
    kept = {module: image.kept(parts) for module, parts in objects.items()}
    needed, shares = image.needed(kept), image.shares(kept)
    placements = {}
    for module, parts in kept.items():
        near = {*parts, *(call.callee for part in parts.values() for call in part.calls)}
        addresses = image.linker.addresses
        placements[module] = Placement(
            image.linker._replace(addresses={n: addresses[n] for n in near & addresses.keys()}),
            frozenset(needed[module]) if image.drops else None,
            image.folds,
            {name: (parts[name].shape, share) for name, (share, _) in shares[module].items()},
        )
    return placements
