"""The functions and instructions of a linked image."""

import bisect
import collections
import functools
import re
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.arch import aarch64, arm, operations, riscv, x86
from compiler_rl.binary.arch.operations import Instruction
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import InputError
from compiler_rl.llvm import process
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

_MACHINES = {
    elf.ARM: arm.MACHINE,
    elf.AARCH64: aarch64.MACHINE,
    elf.RISCV: riscv.MACHINE,
    elf.X86_64: x86.MACHINE,
}
_FILE = 4  # The type of the symbol that names the source of the local symbols after it.
# An instruction's address, and its text up to the `<name>` that follows a target's address.
_LINE = re.compile(r"\n *([0-9a-f]+):[^\t\n]*\t([^\n<]*)")
# An image's own attributes may be those of one input, and would leave `vpush` undecoded.
_THUMB_ONLY = ("--triple=thumbv8.1m.main", "--mattr=+mve.fp,+fp-armv8,+dsp,+pacbti,+8msecext")
_THUMB_AND_ARM = ("--triple=armv8a", "--mattr=+neon,+fp-armv8,+crc,+crypto")


class Name(NamedTuple):
    source: str  # Without the suffix that LTO adds.
    symbol: str
    file: str = ""  # Of a static function.


class Function(NamedTuple):
    names: tuple[Name, ...]  # There are several if functions were folded.
    size: int  # 0 if no symbol gives it.


class Code:
    def __init__(self, toolchain: Toolchain, image: bytes) -> None:
        self.file = file = Elf(image)
        _check(file)
        self.machine = _MACHINES[file.machine]
        self.has_arm_code = any(each.name.partition(".")[0] == "$a" for each in file.symbols)
        self.lacks_symbols = any(
            each.binding == elf.GLOBAL and not each.section and not each.address
            for each in file.symbols
        )
        self.functions = _functions(file)
        self._starts = sorted(self.functions)
        self._stub_sections = [
            range(each.address, each.address + each.size)
            for each in file.sections
            if each.name.startswith((".plt", ".iplt"))
        ]
        lines = _LINE.findall(self._disassemble(toolchain, image))
        self.addresses = [int(address, 16) for address, _ in lines]
        self.instructions = [_decode(file.machine, line) for _, line in lines]
        self.index = dict(zip(self.addresses, range(len(lines)), strict=True))

    def holder(self, address: int) -> int | None:
        """The start of the last function that starts at or before `address`."""
        position = bisect.bisect_right(self._starts, address)
        return self._starts[position - 1] if position else None

    def end(self, start: int) -> int:
        """Where the function at `start` ends; without a size, where the next one starts."""
        if start in self.functions and (size := self.functions[start].size):
            return start + size
        position = bisect.bisect_right(self._starts, start)
        return self._starts[position] if position < len(self._starts) else 1 << 64

    def names(self, address: int) -> tuple[Name, ...]:
        """Code without a symbol of its own has the names of the function before it."""
        if (start := self.holder(address)) is None:
            return (Name(f"{address:#x}", ""),)
        names = self.functions[start].names
        return names if start == address else tuple(n._replace(file="+") for n in names)

    def is_outside(self, address: int) -> bool:
        """Whether `address` is in a shared library or a ROM, say, and not in the image."""
        return address not in self.index or any(address in each for each in self._stub_sections)

    def code_address(self, pointer: int) -> int:
        return pointer & ~1 if self.file.machine == elf.ARM else pointer

    def code_addresses(self, numbers: set[int]) -> set[int]:
        """Where those of `numbers` lead that can be pointers to code. Thumb's are odd."""
        if self.file.machine != elf.ARM:
            return numbers
        return {each & ~1 for each in numbers if each & 1 or self.has_arm_code}

    def word(self, address: int) -> int | None:
        """The pointer-sized number at `address`, unless the program could change it."""
        size = 8 if self.file.is_wide else 4
        for section in self.file.sections:
            offset = address - section.address
            if section.flags & elf.EXECUTE and 0 <= offset <= section.size - size:
                return self.file.pointers(section, offset, 1)[0]
        return None

    def _disassemble(self, toolchain: Toolchain, image: bytes) -> str:
        command = [str(toolchain.tool("llvm-objdump")), "-d", "--no-show-raw-insn"]
        if self.file.machine == elf.ARM:
            command += _THUMB_AND_ARM if self.has_arm_code else _THUMB_ONLY
        with scratch.directory() as folder:
            (folder / "image").write_bytes(image)
            return process.run([*command, "image"], timeout=600, cwd=folder).stdout


def _check(file: Elf) -> None:
    if file.machine not in _MACHINES:
        raise InputError(
            f"The image is for ELF machine {file.machine}, and stack depth can only be computed "
            "for Arm, AArch64, RISC-V and x86-64. Use clang's -fstack-usage for single frames."
        )
    if not file.is_linked:
        raise InputError("Stack depth needs a linked image, and this is an object. Link it first.")
    if not any(symbol.section for symbol in file.symbols):
        raise InputError(
            "Stack depth needs the image's symbols, and it is stripped. Link it without -s or "
            "--strip-all, and strip a copy afterwards."
        )


def _functions(file: Elf) -> dict[int, Function]:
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
                found[symbol.address].append(symbol)
            elif symbol.type == elf.NO_TYPE and symbol.binding != elf.LOCAL:
                labels.append(symbol)
    # Elsewhere a label may mark data, as those of a linker script do.
    entry = file.entry & ~1 if file.machine == elf.ARM else file.entry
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
        return _MACHINES[machine].decode(mnemonic, operands)
    except (ValueError, IndexError):  # Data that no symbol marks as such can look like anything.
        return operations.UNDECODED
