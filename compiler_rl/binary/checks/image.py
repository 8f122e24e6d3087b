"""What the checks ask of an image. It is disassembled only when one asks about its code."""

import bisect
import collections
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from compiler_rl.binary import arch, elf
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.stack.code import Code
from compiler_rl.binary.stack.frames import Frames
from compiler_rl.errors import InputError
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain

Faults = Iterator[tuple[str, Iterable[str]]]  # Each is a message and the functions to blame.


class Function(NamedTuple):
    names: tuple[str, ...]  # The source name of each symbol at this place, namesakes included.
    section: elf.Section
    address: int
    size: int


class Site(NamedTuple):
    """Where a pointer is held, in terms that do not change from build to build."""

    variable: str = ""  # Empty for code, and for data without a name.
    offset: int = 0


class Body(NamedTuple):
    callees: list[Function]
    constants: set[int]


class Image:
    def __init__(self, toolchain: Toolchain, data: bytes) -> None:
        self._toolchain, self._data = toolchain, data
        self.file = file = Elf(data)
        if not file.is_linked:
            raise InputError(
                "The checks need a linked image, and this is an object. Link it first."
            )
        if not any(symbol.section for symbol in file.symbols):
            raise InputError(
                "The checks need the image's symbols, and it is stripped. Link it without -s or "
                "--strip-all, and strip a copy afterwards."
            )
        self.word_size = 8 if file.is_wide else 4
        self._address_mask = ~file.machine.mode_bits
        self.functions = functions(file)
        self.named: dict[str, list[Function]] = {}
        for function in self.functions:
            for name in dict.fromkeys(function.names):
                self.named.setdefault(name, []).append(function)
        self._at = {function.address: function for function in self.functions}
        self._starts = sorted(self._at)
        variables = (s for s in file.symbols if s.type == elf.OBJECT and s.section and s.size)
        self.variables = sorted(variables, key=lambda symbol: symbol.address)

    def target(self, pointer: int) -> Function | None:
        """The function that `pointer` leads to."""
        bits = self.file.encoding.pointer_bits
        is_to_code = pointer and pointer & bits == bits
        return self._at.get(pointer & self._address_mask) if is_to_code else None

    def words(self, section: elf.Section, start: int, end: int) -> dict[int, int]:
        """By address, the aligned words from `start` to `end`, as the loader leaves them."""
        size = self.word_size
        places = range(start + -start % size, end - size + 1, size)
        stored = self.file.pointers(section, places.start - section.address, len(places))
        return {at: self._relocated.get(at, word) for at, word in zip(places, stored, strict=True)}

    def body(self, function: Function) -> Body:
        """Empty on a processor whose instructions cannot be read."""
        if not self._frames:
            return Body([], set())
        code = self._frames.code
        frame = self._frames[function.address + code.bias(function.section)]
        callees = (self._in_code.get(code.holder(each)) for each in frame.calls)
        return Body([each for each in callees if each], frame.constants)

    @functools.cached_property
    def sites(self) -> dict[Function, set[Site]]:
        """What seems to point to each function. Near address 0, that may be a mere number."""
        found = collections.defaultdict[Function, set[Site]](set)
        for section in self.file.sections:
            is_loaded = section.flags & elf.ALLOC and section.type == elf.PROGBITS
            if is_loaded and not section.name.startswith(self.file.machine.unwind_sections):
                end = section.address + section.size
                for address, word in self.words(section, section.address, end).items():
                    if (target := self.target(word)) and not self._is_code(address):
                        found[target].add(self._site(address))
        for function in self.functions:
            for target in filter(None, map(self.target, self.body(function).constants)):
                found[target].add(Site())
        return dict(found)

    @functools.cached_property
    def variable_names(self) -> frozenset[str]:
        return frozenset(source_name(symbol.name) for symbol in self.variables)

    def _site(self, address: int) -> Site:
        after = bisect.bisect_right(self.variables, address, key=lambda symbol: symbol.address)
        for symbol in self.variables[after - 1 : after]:
            if address < symbol.address + symbol.size:
                return Site(source_name(symbol.name), address - symbol.address)
        return Site()

    def _is_code(self, address: int) -> bool:
        after = bisect.bisect_right(self._starts, address)
        return any(address < each + self._at[each].size for each in self._starts[after - 1 : after])

    @functools.cached_property
    def _in_code(self) -> dict[int | None, Function]:
        """By the addresses of the disassembly, which tell overlays apart."""
        assert self._frames
        return {
            each.address + self._frames.code.bias(each.section): each for each in self.functions
        }

    @functools.cached_property
    def _relocated(self) -> dict[int, int]:
        """The words that the loader fills in, as if it put the image at the address 0."""
        return {
            each.offset: each.addend
            for each in self.file.dynamic_relocations()
            if each.addend is not None and not each.symbol
        }

    @functools.cached_property
    def _frames(self) -> Frames | None:
        if self.file.machine_number not in arch.known():
            return None
        return Frames(Code(self._toolchain, self._data), set())


def functions(file: Elf) -> list[Function]:
    places = collections.defaultdict[tuple[int, int], list[elf.Symbol]](list)
    for symbol in file.symbols:
        if symbol.type == elf.FUNC and symbol.section:
            places[symbol.section, symbol.address].append(symbol)
    with elf.naming_damage():
        return [
            Function(
                tuple(sorted(source_name(symbol.name) for symbol in symbols)),
                file.sections[section],
                address,
                max(symbol.size for symbol in symbols),
            )
            for (section, address), symbols in places.items()
        ]


def lasting_sites(plain: Image, before: Function, tuned: Image, after: Function) -> set[Site]:
    """The sites that point to a function in both images. A number would not have followed it."""
    now = tuned.sites.get(after, set())
    return {
        site
        for site in plain.sites.get(before, ())
        if site in now or (now and site.variable not in tuned.variable_names)
    }
