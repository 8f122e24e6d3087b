"""The functions and instructions of a linked image."""

import bisect
import collections
import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from compiler_rl.binary import arch, elf
from compiler_rl.binary.arch import operations
from compiler_rl.binary.arch.operations import Instruction
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import InputError
from compiler_rl.llvm import process
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

_FILE = 4  # The type of the symbol that names the source of the local symbols after it.
# An instruction's address, and its text up to the `<name>` that follows a target's address.
_LINE = re.compile(r"\n *([0-9a-f]+):[^\t\n]*\t([^\n<]*)")
_SECTION = re.compile(r"\nDisassembly of section (.*):\n")
_OVERLAY_SHIFT = 64  # The bits above these number the overlay that an address is in.


class Name(NamedTuple):
    source: str  # Without the suffix that LTO adds.
    symbol: str
    file: str = ""  # Of a static function.


class Function(NamedTuple):
    names: tuple[Name, ...]  # There are several if functions were folded.
    size: int  # 0 if no symbol gives it.


class Code:
    """Overlays share their addresses, so each has a bias added here that no real address has."""

    def __init__(self, toolchain: Toolchain, image: bytes) -> None:
        self.file = file = Elf(image)
        _check(file)
        self.machine = file.machine
        self._overlays = _overlays(file)
        self.lacks_symbols = any(
            each.binding == elf.GLOBAL and not each.section and not each.address
            for each in file.symbols
        )
        self.functions = _functions(file, self.code_address(file.entry), self._overlays)
        self._starts = sorted(self.functions)
        self._stubs = {
            address
            for each in file.sections
            if each.name.startswith((".plt", ".iplt"))
            for address in range(each.address, each.address + each.size)
        }
        self._constant_sections = [
            (each, each.address + self.bias(each))
            for each in file.sections
            if each.flags & elf.ALLOC and each.type != elf.NOBITS
            if each.flags & elf.EXECUTE or not each.flags & elf.WRITE
        ]
        self.addresses: list[int] = []
        self.instructions: list[Instruction] = []
        self._section_ends: list[int] = []
        _, *parts = _SECTION.split(self._disassemble(toolchain, image))
        biases = {section.name: bias for section, bias in self._overlays.items()}
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            lines, bias = _LINE.findall(text), biases.get(name, 0)
            self.addresses += [int(address, 16) + bias for address, _ in lines]
            self.instructions += [_decode(file.machine_number, line) for _, line in lines]
            self._section_ends.append(len(self.addresses))
        self.index = dict(zip(self.addresses, range(len(self.addresses)), strict=True))

    def bias(self, section: elf.Section) -> int:
        return self._overlays.get(section, 0)

    def all_places(self, address: int) -> list[int]:
        found = [address + bias for each, bias in self._overlays.items() if _has(each, address)]
        return found or [address]

    def places(self, address: int, source: int = 0) -> list[int]:
        """What `address` can mean to the code at `source`. Outside an overlay, it may mean any."""
        if not self._overlays:
            return [address]
        found = self.all_places(address)
        own = [each for each in found if each >> _OVERLAY_SHIFT == source >> _OVERLAY_SHIFT]
        return own or [each for each in found if each in self.functions] or found

    def holder(self, address: int) -> int | None:
        """The start of the last function that starts at or before `address`."""
        position = bisect.bisect_right(self._starts, address)
        return self._starts[position - 1] if position else None

    def end(self, start: int) -> int:
        """Where the function at `start` ends; without a size, where the next one starts."""
        if start in self.functions and (size := self.functions[start].size):
            return start + size
        position = bisect.bisect_right(self._starts, start)
        return self._starts[position] if position < len(self._starts) else 1 << 2 * _OVERLAY_SHIFT

    def index_after(self, first: int, end: int) -> int:
        """The index of the first instruction from `first` on that is not before `end`."""
        # Sections come in any order, so the search stays within that of `first`.
        last = self._section_ends[bisect.bisect_right(self._section_ends, first)]
        return bisect.bisect_left(self.addresses, end, first, last)

    def names(self, address: int) -> tuple[Name, ...]:
        """Code without a symbol of its own has the names of the function before it."""
        if (start := self.holder(address)) is None:
            return (Name(f"{address:#x}", ""),)
        names = self.functions[start].names
        return names if start == address else tuple(n._replace(file="+") for n in names)

    def is_outside(self, address: int) -> bool:
        """Whether `address` is in a shared library or a ROM, say, and not in the image."""
        return address not in self.index or address in self._stubs

    def code_address(self, pointer: int) -> int:
        return pointer & ~self.machine.mode_bits

    def code_addresses(self, numbers: set[int]) -> set[int]:
        """Where those of `numbers` lead that can be pointers to code."""
        bits, mask = self.file.encoding.pointer_bits, ~self.machine.mode_bits
        found = {each & mask for each in numbers if each & bits == bits}
        return (
            {place for each in found for place in self.all_places(each)}
            if self._overlays
            else found
        )

    def word(self, address: int, source: int) -> int | None:
        """The pointer-sized number that the code at `source` reads, unless it could be changed."""
        size = 8 if self.file.is_wide else 4
        address = self.places(address, source)[0]
        for section, start in self._constant_sections:
            offset = address - start
            if 0 <= offset <= section.size - size:
                return self.file.pointers(section, offset, 1)[0]
        return None

    def _disassemble(self, toolchain: Toolchain, image: bytes) -> str:
        command = [str(toolchain.tool("llvm-objdump")), "-d", "--no-show-raw-insn"]
        command += self.file.encoding.objdump_flags
        with scratch.directory() as folder:
            (folder / "image").write_bytes(image)
            return process.run([*command, "image"], timeout=600, cwd=folder).stdout


def _check(file: Elf) -> None:
    if file.machine_number not in arch.known():
        *others, last = (each.name for each in arch.known().values())
        raise InputError(
            f"The image is for {file.machine.name}, and stack depth can only be computed for "
            f"{', '.join(others)} and {last}. Use clang's -fstack-usage for single frames."
        )
    if not file.is_linked:
        raise InputError("Stack depth needs a linked image, and this is an object. Link it first.")
    if not any(symbol.section for symbol in file.symbols):
        raise InputError(
            "Stack depth needs the image's symbols, and it is stripped. Link it without -s or "
            "--strip-all, and strip a copy afterwards."
        )


def _overlays(file: Elf) -> dict[elf.Section, int]:
    """The bias of each section of code that shares addresses with another."""
    sections = [each for each in file.sections if each.flags & elf.EXECUTE and each.size]
    return {
        each: number << _OVERLAY_SHIFT
        for number, each in enumerate(sections, 1)
        if any(_has(each, o.address) or _has(o, each.address) for o in sections if o is not each)
    }


def _has(section: elf.Section, address: int) -> bool:
    return 0 <= address - section.address < section.size


def _functions(file: Elf, entry: int, biases: Mapping[elf.Section, int]) -> dict[int, Function]:
    """By address. The entry point counts even if it is only a label in assembly."""
    found = collections.defaultdict[int, list[elf.Symbol]](list)
    labels, source, sources = [], "", {}
    for symbol in file.symbols:
        if symbol.type == _FILE:
            source = symbol.name
        elif symbol.binding == elf.LOCAL and symbol.type == elf.FUNC:
            sources[symbol] = source
        if symbol.section and file.sections[symbol.section].flags & elf.EXECUTE:
            if symbol.type == elf.FUNC:
                found[symbol.address + biases.get(file.sections[symbol.section], 0)].append(symbol)
            elif symbol.type == elf.NO_TYPE and symbol.binding != elf.LOCAL:
                labels.append(symbol)
    # Elsewhere a label may mark data, as those of a linker script do.
    for label in labels:
        if label.address == entry:
            found.setdefault(entry, [label])
    functions = {}
    for address, symbols in found.items():
        # `Default_Handler` says more than the first of its weak aliases.
        symbols.sort(key=lambda symbol: (symbol.binding == elf.WEAK, symbol.name))
        names = tuple(Name(source_name(s.name), s.name, sources.get(s, "")) for s in symbols)
        functions[address] = Function(names, max(symbol.size for symbol in symbols))
    return functions


@functools.lru_cache(maxsize=1 << 17)  # Most lines recur, within a build and between builds.
def _decode(machine: int, line: str) -> Instruction:
    if not line.strip():
        return operations.UNDECODED
    if line.startswith("."):
        return operations.STOP
    mnemonic, _, operands = line.strip().partition("\t")
    try:
        return arch.of(machine).decode(mnemonic, operands)
    except (ValueError, IndexError):  # Data that no symbol marks as such can look like anything.
        return operations.UNDECODED
