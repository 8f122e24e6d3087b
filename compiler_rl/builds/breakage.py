"""Whether an ordinary flag, such as --gc-sections or -flto, would break a program."""

import re
from collections.abc import Iterable

from compiler_rl.binary import checks, elf
from compiler_rl.binary.checks import vectors
from compiler_rl.binary.checks.image import Image
from compiler_rl.binary.elf import Elf
from compiler_rl.corpus.link_command import LinkCommand
from compiler_rl.llvm import link_rules
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain

# The sections that a compiler chooses by itself. Any other is there because the source asks.
_USUAL = r"text|[st]?(ro)?data|data\.rel\.ro|[st]?bss|gcc_except_table"


class Original:
    """The image that the user's own flags give."""

    def __init__(self, toolchain: Toolchain, image: bytes, link: LinkCommand) -> None:
        self._toolchain, self._image, self._link = toolchain, image, link
        self._file = Elf(image)
        index = self._file.machine.unwind_index
        own = f"|{re.escape(index.tables.lstrip('.'))}" if index else ""
        self._usual = rf"\.?({_USUAL}{own})"

    def lost_sections(self, other: bytes, objects: Iterable[Elf], *, code: bool) -> list[str]:
        """The sections of `objects` that `other` lacks, though hardware or a loader may read them.

        Those are tables of handlers, and whatever the source or the linker script singles out.
        """
        if not elf.is_bare_metal(self._file):
            return []
        usual = self._usual
        lost = _homes(self._file).keys() - _homes(Elf(other)).keys()
        tables = vectors.tables(Image(self._toolchain, self._image))
        rules = link_rules.read(self._link.arguments, self._link.directory).rules
        named = {rule.section for rule in rules if not re.fullmatch(usual, rule.section)}
        return sorted(
            {
                section
                for file in objects
                for name, section in _homes(file, None if code else elf.OBJECT).items()
                if name in lost
                if name in tables or section in named or not re.match(rf"{usual}(\.|$)", section)
            }
        )

    def fault(self, other: bytes) -> str | None:
        """The first thing that is wrong with `other`, as a clause."""
        for finding in checks.compare(self._toolchain, self._image, other):
            return finding.message
        # A script that names files, or `.bss` without `.bss.*`, stops matching under these flags.
        before, after = (_homes(each, elf.OBJECT) for each in (self._file, Elf(other)))
        for name, old in before.items():
            new = after.get(name, old)
            if new != old and not all(re.fullmatch(self._usual, each) for each in (old, new)):
                return f"{name} moved from {old} to {new}"
        return None


def _homes(file: Elf, kind: int | None = None) -> dict[str, str]:
    """The section of each symbol that is loaded, or of those of one `kind`."""
    return {
        source_name(symbol.name): file.sections[symbol.section].name
        for symbol in file.symbols
        if file.sections[symbol.section].flags & elf.ALLOC and kind in (None, symbol.type)
        if symbol.size or kind is None  # A variable of no size only marks a place.
        if symbol.name and not symbol.name.startswith(("$", ".L"))
    }
