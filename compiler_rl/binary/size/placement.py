"""One module's place in its program, for pricing a new object of it without linking again."""

from collections.abc import Mapping
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.size import linker
from compiler_rl.binary.size.image import Image, Objects
from compiler_rl.binary.size.linker import Cost, Linker
from compiler_rl.binary.size.parts import Part


class Fold(NamedTuple):
    """Functions of the module that the default link folded into one."""

    shapes: Mapping[str, int]  # A function stays in it for as long as it keeps its shape.
    share: float  # Of its members. It is below 1 if other modules' functions are in it too.


class Placement(NamedTuple):
    """What the default link did with the module. The defaults are those of the stand-in link."""

    linker: Linker = Linker()
    needed: frozenset[str] | None = None  # By the rest of the program; None if nothing is dropped.
    folds: bool = False
    folded: tuple[Fold, ...] = ()
    mergeable: frozenset[str] = frozenset()  # Those of its parts that the link kept a copy of.
    # Whether the other modules change too, as under a policy. Otherwise they keep a folded body,
    # and this module has it for nothing.
    moves_together: bool = False

    def costs(self, parts: Mapping[str, Part]) -> dict[str, Cost]:
        """The cost of each part of a new object that the link would keep."""
        if self.needed is not None:
            # A variable's references are followed too, so a virtual table can go with its methods.
            parts = linker.reachable(parts, self.needed)
        sizes = self.linker.sizes(parts)
        changed, groups = dict(parts), []
        for shapes, share in self.folded:
            names = [n for n, shape in shapes.items() if n in parts and parts[n].shape == shape]
            groups.append(names)
            for name in names:
                sizes[name] *= share if self.moves_together else share == 1
                del changed[name]
        twins = {}
        for names in [*groups, *(linker.identical(changed) if self.folds else ())]:
            for name in names:
                sizes[name] /= len(names)
                twins[name] = tuple(sorted(names)) if len(names) > 1 else ()
        return linker.costs(parts, sizes, twins=twins)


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
            _folds(parts, shares[module]),
            frozenset(name for name, part in parts.items() if part.binding == elf.WEAK),
        )
    return placements


def _folds(
    parts: Mapping[str, Part], shares: Mapping[str, tuple[float, tuple[str, ...]]]
) -> tuple[Fold, ...]:
    groups: dict[tuple[float, tuple[str, ...]], dict[str, int]] = {}
    for name, group in shares.items():
        groups.setdefault(group, {})[name] = parts[name].shape
    return tuple(
        Fold(own, min(len(own) / round(1 / share), 1)) for (share, _), own in groups.items()
    )
