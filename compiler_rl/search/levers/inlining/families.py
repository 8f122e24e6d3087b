"""Functions that must be decided alike, or the link could no longer fold them into one.

Twins are the plain case: two instances of a template, say, with the same machine code. Each owes
that code to callees of its own, which may have been inlined and gone. Those belong together too.
"""

import collections

from compiler_rl.corpus.corpus import LINK
from compiler_rl.credit.program import Program, Site


def of(program: Program) -> dict[str, str]:
    """For each function that has relatives, one member that stands for its family."""
    calls = _calls(program)
    members: dict[str, list[str]] = {}
    family: dict[str, str] = {}
    waiting = sorted(set(program.twins.values()))
    while waiting:
        group = waiting.pop()
        head, *others = sorted({family.get(name, name) for name in group})
        if not others:
            continue
        for other in others:
            moved = members.pop(other, [other])
            members.setdefault(head, [head]).extend(moved)
            family |= dict.fromkeys([head, *moved], head)
        # Two functions can also come out the same by different ways, and then share no callees.
        alike = collections.defaultdict(list)
        for sites in filter(None, map(calls.get, group)):
            alike[tuple((site.inlined, site.growth, site.fixed) for site in sites)].append(
                [site.callee for site in sites]
            )
        for callees in alike.values():
            waiting += zip(*callees, strict=True)
    return family


def _calls(program: Program) -> dict[str, tuple[Site, ...]]:
    """By function, its sites in the first module that has it, and then those at the LTO link."""
    calls: dict[str, tuple[Site, ...]] = {}
    for module, outcome in program.modules.items():
        for caller, sites in outcome.sites.items():
            if module == LINK or caller not in calls:
                calls[caller] = calls.get(caller, ()) + sites
    return calls
