"""Functions whose addresses the program can compare, and that had different ones, still have.

Inlining can make two functions equal, and `--icf=all` then gives them one address.
"""

import itertools
import re

from compiler_rl.binary.checks import exports
from compiler_rl.binary.checks.image import Faults, Function, Image, lasting_sites

NAME = "distinct addresses of functions"

_VTABLES = ("_ZTV", "_ZTC")  # C++ has no way to compare the addresses that these hold.
_STRUCTOR = re.compile(r"(CI?[123]|D[012])(?=[EIB])")


def faults(plain: Image, tuned: Image) -> Faults:
    exported = {
        each.name
        for each in plain.file.dynamic_symbols
        if each.section and not exports.is_inline(each)
    }

    def is_taken(name: str, before: Function, after: Function) -> bool:
        sites = lasting_sites(plain, before, tuned, after)
        return name in exported or any(not site.variable.startswith(_VTABLES) for site in sites)

    def origins(name: str, after: Function) -> set[Function]:
        """The plain image's functions of this name whose pointers now lead to `after`."""
        namesakes = _comparable(plain, name)
        taken = {each for each in namesakes if is_taken(name, each, after)}
        # Static namesakes cannot be told apart, but those that have a place elsewhere count out.
        others = (each for each in tuned.named[name] if each != after)
        elsewhere = sum(any(is_taken(name, old, new) for old in taken) for new in others)
        return taken if len(taken) > elsewhere else set()

    for after in tuned.functions:
        earlier = [set(_comparable(plain, name)) for name in after.names]
        if len(after.names) < 2 or len(set().union(*earlier)) < 2:
            continue
        found = {name: origins(name, after) for name in after.names}
        blamed = {
            name
            for pair in itertools.combinations(filter(found.get, after.names), 2)
            if _were_apart(tuned, *pair, found)
            for name in pair
        }
        if blamed:
            names = " and ".join(sorted(blamed)) if len(blamed) > 1 else f"each {min(blamed)}"
            yield f"pointers to {names} are now equal", blamed


def _were_apart(tuned: Image, first: str, second: str, origins: dict[str, set[Function]]) -> bool:
    if first == second:
        return len(origins[first]) > sum(each in tuned.sites for each in tuned.named[first])
    return not origins[first] & origins[second]


def _comparable(image: Image, name: str) -> list[Function]:
    """Pointers to constructors and destructors are only ever handed to the C++ runtime."""
    return [each for each in image.named.get(name, ()) if not any(map(_is_structor, each.names))]


def _is_structor(name: str) -> bool:
    if not name.startswith("_Z"):
        return False
    # An identifier follows its length, and may end like a constructor's code, as `7initI2C1` does.
    ends = {length.end() + int(length[0]) for length in re.finditer(r"\d+", name)}
    return any(code.end() not in ends for code in _STRUCTOR.finditer(name))
