"""The functions that a profile shows to be hot, read from a module's printed IR.

A function is hot if its entry or one of its branches is among the counts that make up 99% of the
profile. The plugin's Profile.cpp has the same rule.
"""

import re
from collections.abc import Iterator

# Runs after a profile has been read, ahead of the inliner.
PASS = "pgo-icall-prom"

_LEAST_HOT_COUNT = re.compile(rb"\n!\d+ = !\{i32 990000, i64 (\d+), i32 \d+\}")
# Weights that come from __builtin_expect have a further string, so they do not match.
_COUNTS = re.compile(
    rb'\n(!\d+) = !\{!"(?:function_entry_count", i64 (\d+)|branch_weights"((?:, i32 -?\d+)+))'
)
_BODY = re.compile(rb'\ndefine [^@\n]*@("[^"]*"|[^(]*)\((.*?)\n\}', re.DOTALL)
_ATTACHED = re.compile(rb"!prof (!\d+)")


def functions(module: bytes) -> Iterator[bytes]:
    """Their names as the IR spells them. There are none without a profile."""
    if not (least := _LEAST_HOT_COUNT.search(module)):
        return
    hot = set()
    for node, entries, weights in _COUNTS.findall(module):
        counts = [int(each) % 2**32 for each in weights.split(b", i32 ")[1:]] or [int(entries)]
        if int(least[1]) <= max(counts):
            hot.add(node)
    for name, body in _BODY.findall(module):
        if not hot.isdisjoint(_ATTACHED.findall(body)):
            yield name
