"""The functions that --keep names, in the plain build."""

import fnmatch
import functools
import os
from collections.abc import Mapping, Sequence

from compiler_rl.advisors.channel import guard
from compiler_rl.advisors.hosts import Hosts
from compiler_rl.errors import InputError
from compiler_rl.llvm.symbols import source_name
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.search.build import Build


def functions(
    patterns: Sequence[str], plain: Build, sources: Mapping[str, str], toolchain: Toolchain
) -> frozenset[str]:
    """With those that they are inlined into. `plain` has its sites, and `sources` are by module."""
    made = {name: {*each.emits, *each.passed_on} for name, each in plain.compiles.items()}
    every = [site for sites in plain.sites.values() for site in sites.items()]
    hosts = Hosts((caller, site.callee) for caller, own in every for site in own if site.inlined)
    linked = {source_name(n) for each in plain.targets for n in each.image.file.function_names()}
    known = linked.union(*made.values(), (site.callee for _, own in every for site in own))
    demangler, found = functools.partial(toolchain.tool, "llvm-cxxfilt"), set[str]()
    for pattern in patterns:
        modules = [name for name in made if names_file(pattern, sources.get(name, name))]
        named = set(guard.matching(known, [pattern], demangler))
        # A file that GCC or an assembler makes is no module, and no lever reaches it.
        if not (modules or named or any(names_file(pattern, each) for each in sources.values())):
            raise InputError(
                f"--keep {pattern} matches no function and no source file. Give a name as the "
                "source has it, without parameters, or a shell pattern such as `isr_*`."
            )
        found |= named.union(*(made[name] for name in modules))
    return frozenset(found.union(*map(hosts.of, found)))


def names_file(pattern: str, path: str) -> bool:
    """A pattern of a file has a dot or a slash, and matches the end of its path."""
    is_file = "." in pattern or "/" in pattern
    wanted = os.path.normpath(pattern).lstrip("/")
    return is_file and any(fnmatch.fnmatchcase(f"/{path}", f"*/{wanted}{e}") for e in ("", "/*"))
