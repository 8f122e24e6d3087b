"""Large parts of the C and C++ libraries that a program seldom needs, and what pulls each in."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import ToolError
from compiler_rl.llvm import demangle
from compiler_rl.llvm.toolchain import Toolchain

_LEAST_BYTES = 512
_OLDEST_WITH_WHY_LIVE = 21
_LONGEST_CHAIN = 5
# In lld's --why-live, a file and its symbol. The lines of sections start otherwise.
_SYMBOL = re.compile(r"^(?!>>> in live section)(.+?):\(([^()]+)\)", re.MULTILINE)


class _Part(NamedTuple):
    name: str
    entries: str  # A pattern of the symbols through which the rest of the image reaches it.
    remedy: str


_PARTS = (
    _Part(
        "the demangler",
        r"__cxa_demangle|__gcclibcxx_demangle_callback",
        "If it only names an uncaught exception, define your own "
        "__gnu_cxx::__verbose_terminate_handler.",
    ),
    _Part(
        "a full printf",
        r"_s?vfprintf_r|_printf_float|__[dfl]_vfprintf|vfprintf",
        "If you print no floating-point numbers, link newlib-nano's or picolibc's integer printf.",
    ),
    _Part(
        "a full scanf",
        r"__s?svfscanf_r|_scanf_float|__[dfl]_vfscanf|vfscanf",
        "strtol and its like are much smaller.",
    ),
    _Part(
        "unwinding for exceptions",
        r"__gxx_personality_v0|__cxa_(re)?throw|_Unwind_Resume|__aeabi_unwind_cpp_pr\d|"
        r"__cxa_end_cleanup",
        "If nothing catches, define the library's functions that throw, such as operator new.",
    ),
    _Part(
        "the locales of iostreams",
        r"_ZNSt8ios_base4InitC[12]Ev|_ZNSt6localeC[12]Ev|_ZNSt3__16localeC[12]Ev",
        "Any stream, or only including <iostream>, brings all of them.",
    ),
    _Part(
        "double precision in software",
        r"__aeabi_(d(add|r?sub|mul|div)|f2d)|__(add|sub|mul|div)df3|__extendsfdf2",
        "If float will do, -Wdouble-promotion finds the constants and calls that ask for double.",
    ),
)


def find(
    image: Elf,
    flags: Sequence[str],
    link: Callable[[Sequence[str]], tuple[bytes, str]],
    toolchain: Toolchain,
) -> list[str]:
    """A message for each part that `image` has, the largest first.

    `link` makes an image and the linker's output. With `flags`, that image is `image`. A part
    costs what the link saves once all references to it lead elsewhere.
    """
    shared = (each for each in image.symbols if each.section and each.binding != elf.LOCAL)
    functions = [each for each in image.symbols if each.section and each.type == elf.FUNC]
    entry = image.entry & ~image.machine.mode_bits
    elsewhere = next((each.name for each in shared if each.address == entry), "0")
    present = {
        part: names
        for part in _PARTS
        if (names := [each.name for each in functions if re.fullmatch(part.entries, each.name)])
    }
    if not present:
        return []
    flags, can_ask = [*flags, "--gc-sections"], toolchain.major >= _OLDEST_WITH_WHY_LIVE
    asked = [f"--why-live={name}" for names in present.values() for name in names if can_ask]
    try:
        whole, reasons = link([*flags, "--no-demangle", *asked])
        lacking = {
            part: link([*flags, *(f"--defsym={name}={elsewhere}" for name in names)])[0]
            for part, names in present.items()
        }
    except ToolError:
        return []
    costs = {part: Elf(whole).sizes().flash - Elf(lacking[part]).sizes().flash for part in present}
    chains, messages = _chains(reasons), []
    for part in sorted(costs, key=costs.__getitem__, reverse=True):
        if costs[part] >= _LEAST_BYTES:
            chain = min((chains[n] for n in present[part] if n in chains), key=len, default=[])
            way = f", pulled in by {_shown(chain)}" if chain else ""
            messages.append(f"{costs[part]:,} bytes are {part.name}{way}. {part.remedy}")
    return messages


def _chains(why_live: str) -> dict[str, list[str]]:
    """By symbol, the references that lead to it from the nearest code outside any archive."""
    chains = {}
    for block in re.split("^live symbol: ", why_live, flags=re.MULTILINE):
        chain = []
        for file, name in _SYMBOL.findall(block):
            chain.append(name)
            if not file.endswith(")"):
                break
        if chain:
            chains[chain[0]] = list(dict.fromkeys(reversed(chain)))
    return chains


def _shown(chain: Sequence[str]) -> str:
    if len(chain) > _LONGEST_CHAIN:
        chain = [*chain[:2], "...", *chain[-2:]]
    readable = demangle.demangle(chain)
    return " -> ".join(readable[name] for name in chain)
