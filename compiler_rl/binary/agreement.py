"""Whether two links of one program, a first pass and a final one, lay their code out alike."""

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.llvm.symbols import source_name

_SHARED = 0.8  # Of their functions. The final pass may add a few, and the first have stand-ins.


def are_passes(first: Elf, final: Elf) -> bool:
    """Whether the two images are so alike that one may hold the other's addresses."""
    one, other = (_places(each).keys() for each in (first, final))
    return len(one & other) > _SHARED * len(one | other)


def lost(plain: tuple[Elf, Elf], tuned: tuple[Elf, Elf]) -> set[str]:
    """The functions to blame if one that both `plain` links had at one address is now at two."""
    (old_first, old_final), (first, final) = map(_places, plain), map(_places, tuned)
    agreed = (name for name, place in old_first.items() if old_final.get(name) == place)
    moved = {name for name in agreed if first.get(name) != final.get(name)}
    if not moved:
        return set()
    first_sizes, final_sizes = (
        {source_name(name): each.size for name, each in file.functions().items()} for file in tuned
    )
    resized = {name for name, _ in first_sizes.items() ^ final_sizes.items()}
    return resized or moved


def _places(file: Elf) -> dict[str, set[int]]:
    places: dict[str, set[int]] = {}
    for symbol in file.symbols:
        if symbol.type == elf.FUNC and symbol.section:
            places.setdefault(source_name(symbol.name), set()).add(symbol.address)
    return places
