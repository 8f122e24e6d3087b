"""What a processor's file tells the ELF reader, the size model, the stack depth and the checks."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from compiler_rl.binary.arch.operations import UNDECODED, Instruction


class Encoding(NamedTuple):
    """What can differ between the images of one machine."""

    objdump_flags: tuple[str, ...] = ()
    pointer_bits: int = 0  # Those that are set in every pointer to code.


class LandingPads(NamedTuple):
    """How a function begins that accepts indirect calls where the processor checks them."""

    values: frozenset[int] = frozenset()  # Its first four bytes, as a little-endian number.
    mask: int = 0xFFFFFFFF  # The bits of them that matter.


class VectorTable(NamedTuple):
    """A table that the hardware reads: a word that is no handler, the reset handler, the others."""

    begins: Callable[[int, int], bool]  # Whether these can be its first two words.
    most_slots: int
    reserved_slots: tuple[int, ...]  # These may hold anything.


class UnwindIndex(NamedTuple):
    """Stands in for `.eh_frame`. An entry points to a function, and then to its table, if any."""

    section_type: int
    entry_bytes: int
    tables: str  # The name of the section with the exception tables.
    prefix: str  # Of that name and of the index's.


class Call(NamedTuple):
    """One that the linker may shorten."""

    callee: str
    offset: int  # In the caller, were all its earlier calls shortened by their `usual_saving`.
    forms: tuple[tuple[int, int], ...]  # The reach and the saving of each, the shortest first.
    usual_saving: int

    def saving(self, distance: int | None) -> int:
        """The bytes that the linker takes off, given the distance to the callee if it is known."""
        if distance is None:
            return self.usual_saving
        return next((saved for reach, saved in self.forms if -reach <= distance < reach), 0)


class Unlinked(NamedTuple):
    """A function in an object."""

    start: int  # Its offset in its section.
    relocations: Sequence[tuple[int, int, int, int | None]]  # As `elf.Relocation`.
    targets: Sequence[str]  # By a symbol's number, the name of what it stands for.
    word: Callable[[int], int]  # The 32 bits at an offset in its section.
    flags: int  # Of the ELF header.
    is_wide: bool


class Machine(NamedTuple):
    name: str
    number: int  # In an ELF header.

    # The image.
    mode_bits: int = 0  # Those of a pointer to code that are not part of the address.
    encoding: Callable[[Iterable[str]], Encoding] = lambda symbol_names: Encoding()
    copy_relocation: int | None = None
    landing_pads: LandingPads = LandingPads()
    vector_table: VectorTable | None = None
    unwind_index: UnwindIndex | None = None
    section_mark: str = ""  # It is in the names of the sections that only this processor has.
    # Gives the calls that the linker may shorten, and the padding that it takes out.
    relax: Callable[[Unlinked], tuple[tuple[Call, ...], int]] | None = None

    # The code. `decode` takes llvm-objdump's mnemonic and operands.
    decode: Callable[[str, str], Instruction] = lambda mnemonic, operands: UNDECODED
    preserved: frozenset[str] = frozenset()  # The registers that a call leaves as they were.
    return_bytes: int = 0  # What a call itself pushes.
    splits_addresses: bool = False  # Whether start-up loads the stack pointer in two steps.
    has_short_tables: bool = False  # Whether jump tables have entries of 32 bits in any case.
    # How the names begin of the runtime's routines that break the rules of a call.
    millicode: tuple[str, ...] = ()  # They are a part of the caller's prologue or epilogue.
    switch_helpers: tuple[str, ...] = ()  # They return to a case of the table after the call.
    pointer_thunks: tuple[str, ...] = ()  # They make an indirect call by returning.

    @property
    def unwind_sections(self) -> tuple[str, ...]:
        """How the names begin of the sections whose pointers to code are never called."""
        own = [self.unwind_index.prefix] if self.unwind_index else []
        return (".eh_frame", ".gcc_except_table", *own)
