"""Where a processor checks indirect calls, each function that one can reach still accepts it."""

from compiler_rl.binary.checks.image import Faults, Function, Image, lasting_sites

NAME = "landing pads"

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
    pads = image.file.machine.landing_pads
    return int.from_bytes(code, "little") & pads.mask in pads.values


def _properties(image: Image) -> list[bytes]:
    return [image.file.content(each) for each in image.file.sections if each.name == _PROPERTIES]
