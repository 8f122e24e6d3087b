"""Whether functions have the same instructions in two images, but for addresses."""

import collections
import re
from collections.abc import Callable, Collection, Sequence

from compiler_rl import progress
from compiler_rl.binary.checks import Finding
from compiler_rl.binary.checks.image import Image, functions
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.size.linker import OUTLINED
from compiler_rl.llvm import process
from compiler_rl.llvm.demangle import demangle
from compiler_rl.llvm.toolchain import Toolchain

NAME = "the code of kept functions"

_LINE = re.compile(r"^ *([0-9a-f]+):[^\t\n]*\t([^\n]*)", re.MULTILINE)
# Any number may be a part of an address, and the rest is comment or depends on distance.
_EDITS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s*(<|\s(@|//|#) ).*", ""),
        (r"-?\b(0x[0-9a-f]+|\d+)\b", "N"),
        (r"^mv\t(.*)", r"addi\t\1, N"),
        (r"^(jalr?|jr|j)\t(ra, )?(N\((ra|t1)\)|N|ra|t1)$", "jump"),
        (r"^(auipc\t(ra|t1),|\.).*", ""),
    )
]


class KeptCode:
    def __init__(self, toolchain: Toolchain, plain: bytes, names: Collection[str]) -> None:
        self._toolchain, self._plain, self._names = toolchain, plain, frozenset(names)
        self._wanted = self._read(plain)

    def outlined(self) -> list[str]:
        """Those of which the plain build has moved a part into functions that others share."""
        image = Image(self._toolchain, self._plain)
        return [
            name
            for name in sorted(self._wanted)
            for callee in (c for each in image.named[name] for c in image.body(each).callees)
            if callee.names[0].startswith(OUTLINED)
        ]

    def findings(self, tuned: bytes) -> list[Finding]:
        given = self._read(tuned)
        changed = sorted(name for name, code in self._wanted.items() if given.get(name) != code)
        if not changed:
            return []
        # The optimiser draws conclusions from a function's callers and callees.
        blamed = set(changed)
        for image in (Image(self._toolchain, each) for each in (self._plain, tuned)):
            for caller in image.functions:
                for callee in image.body(caller).callees:
                    if not {*caller.names, *callee.names}.isdisjoint(changed):
                        blamed.update(caller.names, callee.names)
        message = f"the code of {demangle(changed[:1])[changed[0]]} is not the plain build's"
        return [Finding(NAME, message, frozenset(blamed))]

    def _read(self, image: bytes) -> dict[str, set[tuple[str, ...]]]:
        file, found = Elf(image), collections.defaultdict(set)
        command = [str(self._toolchain.tool("llvm-objdump")), "-d", "--no-show-raw-insn", "-"]
        kept = [each for each in functions(file) if not self._names.isdisjoint(each.names)]
        for section in {each.section for each in kept}:
            words = [*command, f"--section={section.name}", *file.encoding.objdump_flags]
            text = process.run(words, timeout=600, stdin=image).stdout
            lines = {int(address, 16): line for address, line in _LINE.findall(text)}
            for each in (one for one in kept if one.section == section):
                own = map(lines.get, range(each.address, each.address + each.size))
                code = tuple(filter(None, map(_without_addresses, filter(None, own))))
                for name in self._names.intersection(each.names):
                    found[name].add(code)
        return found


def _without_addresses(line: str) -> str:
    for pattern, replacement in _EDITS:
        line = pattern.sub(replacement, line)
    return line


def kept_code(
    toolchain: Toolchain,
    plain: Sequence[bytes],
    names: Collection[str],
    without_outlining: Callable[[], Sequence[bytes]],
) -> list[KeptCode]:
    """For each image. What the outliner shares depends on all other code, so that cannot stay.

    `without_outlining` makes the plain images again, with nothing outlined from those functions.
    """
    found = [KeptCode(toolchain, each, names) for each in plain if names]
    if outlined := [name for each in found for name in each.outlined()]:
        progress.say(
            f"The plain build outlines parts of {demangle(outlined[:1])[outlined[0]]}. Kept "
            "functions get such parts back, and otherwise stay as they are."
        )
        return [KeptCode(toolchain, each, names) for each in without_outlining()]
    return found
