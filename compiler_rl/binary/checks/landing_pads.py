"""Where a processor checks indirect calls, each function that one can reach still accepts it."""

from compiler_rl.binary import elf
from compiler_rl.binary.checks.image import Faults, Function, Image, lasting_sites

NAME = "landing pads"

# By processor, the bits of a function's first four bytes that matter, and their values in a pad.
_PADS = {
    elf.X86_64: (0xFFFFFFFF, {0xFA1E0FF3}),  # endbr64
    elf.AARCH64: (0xFFFFFFFF, {0xD503245F, 0xD50324DF, 0xD503233F, 0xD503237F}),  # bti, paci*sp
    elf.ARM: (0xFFFFFFFF, {0x800FF3AF, 0x800DF3AF}),  # bti, pacbti
    elf.RISCV: (0xFFF, {0x017}),  # lpad
}
_PROPERTIES = ".note.gnu.property"  # It tells the loader to turn the checking on.


def faults(plain: Image, tuned: Image) -> Faults:
    if _properties(plain) != _properties(tuned):
        yield f"the protections that {_PROPERTIES} declares have changed", []
    exported = tuned.file.exported_names()
    for before in plain.functions:
        for name in dict.fromkeys(before.names) if _has_pad(plain, before) else ():
            for after in tuned.named.get(name, ()):
                if not _has_pad(tuned, after) and (
                    name in exported or lasting_sites(plain, before, tuned, after)
                ):
                    yield f"{name} is called through a pointer, but lost its landing pad", [name]


def _has_pad(image: Image, function: Function) -> bool:
    start = function.section.offset + function.address - function.section.address
    code = image.file.content(function.section._replace(offset=start, size=4))
    mask, pads = _PADS.get(image.file.machine, (0, set()))
    return int.from_bytes(code, "little") & mask in pads


def _properties(image: Image) -> list[bytes]:
    return [image.file.content(each) for each in image.file.sections if each.name == _PROPERTIES]
