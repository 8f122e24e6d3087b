"""A linked image, and what each part of the objects that it was made from adds to it."""

import collections
import functools
from collections.abc import Mapping, Sequence

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.size import linker
from compiler_rl.binary.size.linker import Cost, Linker
from compiler_rl.binary.size.parts import Part
from compiler_rl.llvm.symbols import source_name

Objects = Mapping[str, Mapping[str, Part]]  # By module, in the order of the link.


class Image:
    def __init__(self, code: bytes, arguments: Sequence[str] = ()) -> None:
        """`arguments` are those of the link that made it."""
        self.code = code
        self.drops = _last_of(arguments, "gc-sections", "no-gc-sections")
        self.folds = _last_of(arguments, ("icf=all", "icf=safe"), "icf=none")
        self._relaxes = not _last_of(arguments, "no-relax", "relax")

    @functools.cached_property
    def file(self) -> Elf:
        return Elf(self.code)

    def function_sizes(self) -> dict[str, int]:
        """The code of each function. Folded ones count once, under the first of their names."""
        sizes = collections.Counter[str]()
        for name, symbol in self.file.functions().items():
            sizes[source_name(name)] += symbol.size
        return sizes

    @functools.cached_property
    def addresses(self) -> dict[str, list[int]]:
        """Of each function and variable. Static ones may have namesakes."""
        addresses: dict[str, list[int]] = {}
        for symbol in self.file.symbols:
            if symbol.section and symbol.type in (elf.FUNC, elf.OBJECT):
                addresses.setdefault(symbol.name, []).append(symbol.address)
        return addresses

    @functools.cached_property
    def linker(self) -> Linker:
        file = self.file
        names = {section.name for section in file.sections}
        entry_bytes = {".rela.dyn": 3, ".rel.dyn": 2}
        words = 0 if ".relr.dyn" in names else max(entry_bytes.get(name, 0) for name in names)
        relaxes = self._relaxes and bool(file.machine.relax)
        index = file.machine.unwind_index
        return Linker(
            keeps_frames=".eh_frame" in names,
            keeps_index=bool(index and any(s.type == index.section_type for s in file.sections)),
            has_search_table=".eh_frame_hdr" in names,
            relocation_bytes=words * (8 if file.is_wide else 4),
            relaxes=relaxes,
            addresses={name: each[0] for name, each in self.addresses.items()} if relaxes else {},
        )

    def kept(self, parts: Mapping[str, Part]) -> dict[str, Part]:
        """Those of one object's `parts` that are in the image, or have a copy there."""
        if not self.drops:
            return dict(parts)
        used = {name for part in parts.values() for name in part.references}
        # The name of a static function says little, as another module may have one too.
        roots = (
            name
            for name, part in parts.items()
            if (name in self.addresses or not part.has_symbol)
            and (part.binding != elf.LOCAL or part.section_mates or name not in used)
        )
        return linker.reachable(parts, roots)

    def needed(self, kept: Objects) -> dict[str, set[str]]:
        """By module, the parts that would stay even if the module's own code had no use for them.

        Those are the entry points, the exports and what other modules refer to.
        """
        users = collections.defaultdict[str, set[str]](set)
        for module, parts in kept.items():
            for name in {name for part in parts.values() for name in part.references}:
                # A module that has its own copy of a template does not need this one.
                if name not in parts:
                    users[name].add(module)
        pinned = self.pinned(kept)
        return {
            module: pinned[module]
            | {name for name, part in parts.items() if part.binding != elf.LOCAL and users[name]}
            for module, parts in kept.items()
        }

    def pinned(self, kept: Objects) -> dict[str, set[str]]:
        """By module, the parts that would stay even if no code of any module called them."""
        called = {
            name
            for parts in kept.values()
            for part in parts.values()
            if part.is_function
            for name in part.references
        }
        held = self.file.exported_names().union(*map(linker.in_tables, kept.values()))
        return {
            module: {
                name
                for name, part in parts.items()
                if name in held
                or name not in called
                or (part.binding == elf.GLOBAL and (part.section_mates or not self.drops))
            }
            for module, parts in kept.items()
        }

    def costs(self, objects: Objects) -> dict[str, dict[str, Cost]]:
        """By module, the cost of each part that the image kept.

        Every copy of a mergeable part is listed, though only the first is in the image.
        """
        kept = {module: self.kept(parts) for module, parts in objects.items()}
        pinned, shares = self.pinned(kept), self.shares(kept)
        costs = {}
        for module, parts in kept.items():
            sizes = self.linker.sizes(parts)
            for name, (share, _) in shares[module].items():
                sizes[name] *= share
            twins = {name: names for name, (_, names) in shares[module].items() if len(names) > 1}
            costs[module] = linker.costs(parts, sizes, pinned[module], twins)
        return costs

    def shares(self, kept: Objects) -> dict[str, dict[str, tuple[float, tuple[str, ...]]]]:
        """By module, each folded part's share of the one copy, and the names of all that share."""
        shares: dict[str, dict[str, tuple[float, tuple[str, ...]]]] = {name: {} for name in kept}
        for group in self._folded(kept):
            # The copies of a mergeable function are one member, and static namesakes are several.
            members = {
                (name, "" if kept[module][name].binding == elf.WEAK else module)
                for module, name in group
            }
            names = tuple(sorted({name for name, _ in members}))
            for module, name in group if len(members) > 1 else ():
                shares[module][name] = 1 / len(members), names
        return shares

    def _folded(self, kept: Objects) -> list[list[tuple[str, str]]]:
        """The parts, as module and name, that share an address with another."""
        places: dict[tuple[str, str], object] = {}
        namesakes = collections.Counter[str]()
        for module, parts in kept.items():
            for name, part in parts.items():
                places[module, name] = module, name
                if self.folds and part.size and (addresses := self.addresses.get(name)):
                    places[module, name] = addresses[min(namesakes[name], len(addresses) - 1)]
                    namesakes[name] += part.binding == elf.LOCAL
        groups = collections.defaultdict(list)
        for key, place in places.items():
            groups[place].append(key)
        return [group for group in groups.values() if len(group) > 1]


def _last_of(arguments: Sequence[str], on: str | tuple[str, ...], off: str) -> bool:
    """Whether the last of lld's flags `on` and `off`, named without dashes, is one of `on`."""
    wanted = (on,) if isinstance(on, str) else on
    flags = [word.lstrip("-") for word in arguments if word.startswith("-")]
    return next((flag in wanted for flag in reversed(flags) if flag in (*wanted, off)), False)
