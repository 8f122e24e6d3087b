"""Reading the ML inliner's optimisation records, which name each decision's call site."""

import re
from pathlib import Path
from typing import NamedTuple

_DECISION = re.compile(
    rb"\nName: +(InliningSuccess|InliningAttemptedAndUnsuccessful|In(?:l)?iningNotAttempted)\w*\n"
    rb"(?:(?!Function:).*\n)*Function: +(.*)\n(?:Hotness:.*\n)?Args:\n  - Callee: +(.*)"
)


class CallSite(NamedTuple):
    caller: str
    callee: str
    inlined: bool


def record_flags(path: Path, passes: str) -> list[str]:
    """The `-cc1` flags that write the remarks of `passes` to `path` as YAML."""
    return ["-opt-record-file", str(path), "-opt-record-passes", passes]


def call_sites(path: Path) -> list[CallSite]:
    """The call sites of an `inline-ml` record file, in the order of their decisions."""
    return [
        CallSite(unquote(caller), unquote(callee), outcome == b"InliningSuccess")
        for outcome, caller, callee in _DECISION.findall(path.read_bytes())
    ]


def unquote(scalar: bytes) -> str:
    """The symbol name in a YAML scalar."""
    if scalar[:1] == b"'":
        scalar = scalar[1:-1].replace(b"''", b"'")
    elif scalar[:1] == b'"':
        scalar = scalar[1:-1].removeprefix(b"\\x01")  # Marks a name given with `asm`.
    return scalar.decode(errors="replace")
