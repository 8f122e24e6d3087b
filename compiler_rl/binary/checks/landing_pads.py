"""Where a processor checks indirect calls, each function that one can reach still accepts it."""

import re

from compiler_rl.binary.checks.image import Faults, Function, Image, lasting_sites

NAME = "landing pads"

_PROPERTIES = ".note.gnu.property"  # It tells the loader to turn the checking on.
# The property FEATURE_1_AND of x86, or of AArch64 and RISC-V, its length, and its bits.
_PROTECTIONS = re.compile(rb"[\0\x02]\0\0\xc0\x04\0\0\0(.{4})", re.DOTALL)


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
    pads = image.file.machine.landing_pads
    return int.from_bytes(code, "little") & pads.mask in pads.values


def _properties(image: Image) -> list[bytes]:
    """GNU ld also notes which instructions the image needs, which is no protection."""
    notes = (image.file.content(each) for each in image.file.sections if each.name == _PROPERTIES)
    return [bits for each in notes for bits in _PROTECTIONS.findall(each) if any(bits)]
